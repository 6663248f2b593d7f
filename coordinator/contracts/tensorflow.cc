#include "common/net/address.h"
#include "coordinator/contracts/contract.h"

namespace coord {

std::string TensorFlowWorkers(const v1::Plan& plan) {
  std::string workers;
  for (const v1::NodePlan& node : plan.nodes()) {
    for (int i = node.ports_size() - node.ranks_size(); i < node.ports_size(); ++i) {
      const HostPort worker{node.address(), static_cast<uint16_t>(node.ports(i))};
      absl::StrAppend(&workers, workers.empty() ? "" : ",", "\"", worker.ToString(), "\"");
    }
  }
  return workers;
}

void TensorFlowContract(TaskDraft& draft) {
  for (int local = 0; local < draft.node.ranks_size(); ++local) {
    draft.SetFor(local, "TF_CONFIG",
                 absl::StrCat(R"({"cluster":{"worker":[)", draft.job_wide.tensorflow_workers,
                              R"(]},"task":{"type":"worker","index":)",
                              draft.node.ranks(local).rank(), "}}"));
  }
}

}  // namespace coord
