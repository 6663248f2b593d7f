#include "coordinator/contracts/contract.h"

namespace coord {

void MindSporeContract(TaskDraft& draft) {
  const v1::NodePlan& node = draft.node;
  draft.Set("MS_WORKER_NUM", draft.plan.world_size());
  draft.Set("MS_SCHED_HOST", draft.plan.nodes(0).address());
  draft.Set("MS_SCHED_PORT", draft.framework_port());
  draft.Set("MS_WORKER_IP", node.address());
  for (int local = 0; local < node.ranks_size(); ++local) {
    draft.SetFor(local, "MS_ROLE", "MS_WORKER");
    draft.SetFor(local, "MS_NODE_ID", node.ranks(local).rank());
  }
  if (!node.extras().empty()) draft.SetFor(node.ranks_size(), "MS_ROLE", "MS_SCHED");
}

}  // namespace coord
