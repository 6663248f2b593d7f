#include <numeric>
#include <vector>

#include "absl/strings/str_join.h"
#include "coordinator/contracts/contract.h"

namespace coord {

void JaxContract(TaskDraft& draft) {
  const v1::NodePlan& node = draft.node;
  draft.Set("JAX_COORDINATOR_ADDRESS", draft.FrameworkAddress());
  // No variable of JAX's own says which process this is. It reads Open MPI's, if it sees this one.
  draft.Set("OMPI_MCA_orte_hnp_uri", absl::StrCat("4096.0;tcp://", draft.FrameworkAddress()));
  draft.Set("OMPI_COMM_WORLD_SIZE", draft.plan.world_size());
  for (int local = 0; local < node.ranks_size(); ++local) {
    draft.SetFor(local, "OMPI_COMM_WORLD_RANK", node.ranks(local).rank());
    draft.SetFor(local, "OMPI_COMM_WORLD_LOCAL_RANK", local);
    // Otherwise it would use only the device that is numbered like its local rank.
    std::vector<int> devices(node.ranks(local).cards_size());
    std::iota(devices.begin(), devices.end(), 0);
    if (devices.size() > 1)
      draft.SetFor(local, "JAX_LOCAL_DEVICE_IDS", absl::StrJoin(devices, ","));
  }
}

}  // namespace coord
