#include "coordinator/placement/node_view.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "common/text/display.h"
#include "common/text/enum_label.h"

namespace coord {

std::string NodeView::DescribeState() const {
  return "it is " + EnumLabel(v1::NodeState_Name(node->state()), "NODE_STATE_");
}

std::string NodeView::MissingLabel(
    const google::protobuf::Map<std::string, std::string>& wanted) const {
  const auto& labels = topology->labels();
  // Sorted, so that the answer does not depend on the order of a hash table.
  for (const auto& [key, value] :
       std::map<std::string, std::string>(wanted.begin(), wanted.end())) {
    if (!labels.contains(key) || labels.at(key) != value) return absl::StrCat(key, "=", value);
  }
  return "";
}

std::string NodeView::Obstacle(const v1::Card& card, Commands commands) const {
  if (const auto holder = holders.find(card.index()); holder != holders.end()) {
    return "is held by " + holder->second;
  }
  if (!card.excluded().empty() && !use_excluded) return "is " + card.excluded();
  if (!card.unusable().empty()) return "is unusable: " + card.unusable();
  if (!card.holder().empty()) return "is held by " + card.holder();
  if (card.processes().empty()) return "";
  const auto known = [](const std::string& text) { return text.empty() ? "unknown" : text; };
  std::vector<std::string> users;
  for (const v1::CardProcess& process : card.processes()) {
    users.push_back(absl::StrCat(
        "pid ", process.pid(), " (user ", known(process.user()),
        commands == Commands::kNamed ? ", command " + known(process.command()) : "", ")"));
  }
  return "is in use by " + JoinSome(users, ", ", 2);
}

}  // namespace coord
