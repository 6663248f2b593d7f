#include "coordinator/contracts/contract.h"

namespace coord {

void MindSporeContract(TaskDraft& draft) {
  const v1::NodePlan& node = draft.node;
  draft.Set("MS_WORKER_NUM", draft.plan.world_size());
  draft.Set("MS_SCHED_HOST", draft.plan.nodes(0).address());
  draft.Set("MS_SCHED_PORT", draft.framework_port());
  draft.Set("MS_WORKER_IP", node.address());
  if (!node.extras().empty()) {
    // It runs the same command, which may read a rank's variables, as may the job file.
    *draft.task.mutable_ranks(node.ranks_size())->mutable_variables() =
        draft.task.ranks(0).variables();
    draft.SetFor(node.ranks_size(), "MS_ROLE", "MS_SCHED");
  }
  for (int local = 0; local < node.ranks_size(); ++local) {
    draft.SetFor(local, "MS_ROLE", "MS_WORKER");
    draft.SetFor(local, "MS_NODE_ID", node.ranks(local).rank());
  }
}

}  // namespace coord
