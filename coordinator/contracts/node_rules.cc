#include "coordinator/contracts/node_rules.h"

#include "common/job/environment_rules.h"
#include "common/text/enum_label.h"

namespace coord {

void NodeRulesContract(TaskDraft& draft) {
  if (!DecidesOnNode(draft.task.program())) return;
  const v1::Vendor vendor = draft.node.vendor();
  auto& facts = *draft.task.mutable_facts();
  facts[fact::kJobId] = absl::StrCat(draft.job.id());
  facts[fact::kLocalWorldSize] = absl::StrCat(draft.node.ranks_size());
  facts[fact::kNode] = draft.node.name();
  facts[fact::kNodeRank] = absl::StrCat(draft.node_index);
  facts[fact::kNodes] = absl::StrCat(draft.plan.nodes_size());
  facts[fact::kVendor] =
      vendor == v1::VENDOR_UNKNOWN ? "none" : EnumLabel(v1::Vendor_Name(vendor), "VENDOR_");
  facts[fact::kWorldSize] = absl::StrCat(draft.plan.world_size());
}

absl::Status PreviewRules(v1::Task& task) {
  if (task.program().rules().empty()) return absl::OkStatus();
  for (int local = 0; local < task.ranks_size(); ++local) {
    ASSIGN_OR_RETURN(const Variables changed, RuleEvaluator(task, local, nullptr).ApplyRules());
    task.mutable_ranks(local)->mutable_variables()->MergeFrom(changed);
  }
  return absl::OkStatus();
}

}  // namespace coord
