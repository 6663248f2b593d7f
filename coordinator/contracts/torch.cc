#include "common/job/conventions.h"
#include "coordinator/contracts/contract.h"

namespace coord {

void TorchContract(TaskDraft& draft) {
  const v1::Plan& plan = draft.plan;
  const v1::NodePlan& node = draft.node;
  draft.Set("MASTER_ADDR", plan.nodes(0).address());
  draft.Set("MASTER_PORT", draft.rendezvous_port());
  draft.Set("WORLD_SIZE", plan.world_size());
  draft.Set("LOCAL_WORLD_SIZE", node.ranks_size());
  draft.Set("GROUP_RANK", draft.node_index);
  draft.Set("GROUP_WORLD_SIZE", plan.nodes_size());
  draft.Set("NODE_RANK", draft.node_index);
  draft.Set("LOCAL_SIZE", node.ranks_size());  // These three are DeepSpeed's.
  draft.Set("CROSS_RANK", draft.node_index);
  draft.Set("CROSS_SIZE", plan.nodes_size());
  draft.Set("ROLE_NAME", "default");
  draft.Set("ROLE_WORLD_SIZE", plan.world_size());
  draft.Set("TORCHELASTIC_RUN_ID", draft.job.run_id());
  draft.Set("TORCHELASTIC_RESTART_COUNT", draft.job.attempt());
  draft.Set("TORCHELASTIC_MAX_RESTARTS", draft.job.spec().max_restarts());
  // Rank 0 opens the store itself. With "True", every rank would wait for torchrun's.
  draft.Set("TORCHELASTIC_USE_AGENT_STORE", "False");
  draft.Suggest("TORCH_NCCL_ASYNC_ERROR_HANDLING", 1);
  if (node.ranks_size() > 1) draft.Suggest("OMP_NUM_THREADS", 1);

  for (int local = 0; local < node.ranks_size(); ++local) {
    const uint32_t rank = node.ranks(local).rank();
    draft.SetFor(local, "RANK", rank);
    draft.SetFor(local, "LOCAL_RANK", local);
    draft.SetFor(local, "ROLE_RANK", rank);
    draft.SetFor(local, "TORCHELASTIC_ERROR_FILE",
                 draft.PathOf(absl::StrCat(kErrorFilePrefix, rank, ".json")));
  }
}

}  // namespace coord
