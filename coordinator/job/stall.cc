#include "coordinator/job/stall.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/job/conventions.h"
#include "common/job/failure_text.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord {
namespace {

constexpr size_t kMostGroups = 5;
constexpr size_t kLongestRankList = 60;

// Ranks that were doing the same.
struct Group {
  std::string doing;
  bool cannot_run = false;
  IndexList ranks;
  const v1::RankStatus* first = nullptr;
  const std::string* first_node = nullptr;

  std::string Describe() const {
    if (ranks.size() == 1) return absl::StrCat("rank ", ranks[0], " on ", *first_node, " ", doing);
    return absl::StrCat("ranks ", Abbreviated(FormatIndexList(ranks), kLongestRankList), " ",
                        absl::StrReplaceAll(doing, {{"was ", "were "}}));
  }
};

std::vector<Group> GroupRanks(const v1::Job& job) {
  std::map<std::string, Group> by_doing;
  for (int i = 0; i < job.tasks_size(); ++i) {
    for (const v1::RankStatus& rank : job.tasks(i).ranks()) {
      const bool left = rank.state() == v1::RANK_STATE_EXITED && rank.stopped_ns() == 0;
      const std::string doing = rank.has_activity() ? "was " + DescribeActivity(rank.activity())
                                : left              ? "had exited"
                                                    : "could not be seen";
      const std::string& state = rank.activity().state();
      by_doing
          .try_emplace(doing, Group{doing,
                                    state == kSuspended || state == kUninterruptible,
                                    {},
                                    &rank,
                                    &job.plan().nodes(i).name()})
          .first->second.ranks.push_back(rank.rank());
    }
  }
  std::vector<Group> groups;
  groups.reserve(by_doing.size());
  for (auto& [doing, group] : by_doing) groups.push_back(std::move(group));
  std::ranges::sort(groups, {}, [](const Group& group) {
    return std::tuple(!group.cannot_run, group.ranks.size(), group.ranks[0]);
  });
  return groups;
}

}  // namespace

v1::Cause DescribeStall(const v1::Job& job) {
  const std::vector<Group> groups = GroupRanks(job);
  std::vector<std::string> parts = {job.stop().reason()};
  for (const Group& group : groups) parts.push_back(group.Describe());
  v1::Cause cause;
  cause.set_summary(JoinSome(parts, "; ", kMostGroups + 1));
  if (groups.empty()) return cause;

  const Group& odd = groups[0];
  const bool stands_out = groups.size() == 1 || odd.cannot_run != groups[1].cannot_run ||
                          odd.ranks.size() < groups[1].ranks.size();
  if (odd.ranks.size() == 1 && stands_out) {
    cause.set_rank(odd.ranks[0]);
    cause.set_node(*odd.first_node);
    cause.set_last_words(odd.first->last_words().text());
  }
  return cause;
}

}  // namespace coord
