#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/table.h"
#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"

namespace coord::cli {
namespace {

std::string KeptOut(const v1::Node& node) {
  if (!node.excluded().empty() || node.excluded_cards() == 0) return node.excluded();
  return Count(node.excluded_cards(), "card") + ": see coordctl health";
}

std::string Describe(const v1::NodeList& list) {
  std::vector<std::vector<std::string>> rows = {
      {"NODE", "STATE", "ADDRESS", "INTERFACE", "FREE CARDS", "JOBS", "LABELS"}};
  const bool any_out = std::ranges::any_of(
      list.nodes(), [](const v1::Node& node) { return !KeptOut(node).empty(); });
  if (any_out) rows[0].emplace_back("KEPT OUT");
  for (const v1::Node& node : list.nodes()) {
    const std::map<std::string, std::string> labels(node.labels().begin(), node.labels().end());
    std::vector<std::string>& row = rows.emplace_back();
    row = {node.name(),
           EnumWords(v1::NodeState_Name(node.state()), "NODE_STATE_"),
           node.info().preferred().address(),
           node.info().preferred().interface(),
           node.cards() == 0
               ? ""
               : absl::StrCat(node.free_cards(), "/", node.cards(), " ", node.card_model()),
           absl::StrJoin(node.jobs(), ","),
           absl::StrJoin(labels, ",", absl::PairFormatter("="))};
    if (any_out) row.push_back(KeptOut(node));
    std::replace(row.begin(), row.end(), std::string(), std::string("-"));
  }
  return FormatTable(std::move(rows));
}

class Nodes : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    flags.Text("--remove", "NODE",
               "Forget a node that is gone: frees its name and voids its certificate", remove_);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(context.Connect({.hardware = Purpose::Hardware::kIfCards}));
    if (!remove_.empty()) {
      RETURN_IF_ERROR(CheckNodeName(remove_));
      v1::RemoveNodeRequest request;
      request.set_name(remove_);
      ASSIGN_OR_RETURN(const v1::Node node, context.session.Call(rpc::kRemoveNode, request));
      return context.Report(node, [&] { return absl::StrCat("node ", node.name(), " removed\n"); });
    }
    ASSIGN_OR_RETURN(const v1::NodeList list, context.session.Call(rpc::kListNodes, {}));
    return context.Report(list, [&] { return Describe(list); });
  }

 private:
  std::string remove_;
};

}  // namespace

std::unique_ptr<Command> MakeNodes() { return std::make_unique<Nodes>(); }

}  // namespace coord::cli
