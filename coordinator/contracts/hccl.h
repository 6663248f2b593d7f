// HCCL, which joins ranks on Ascend cards: by a rank table, or by meeting at a chief.
#pragma once

#include <functional>

#include "coordinator/contracts/contract.h"

namespace coord {

// 1 on the node of a chief whose port is ours to choose. It comes after the node's fixed ports.
size_t HcclPortsNeeded(const v1::Job& job, int node_index);

// Refuses what HCCL would refuse or hang on, and makes the job's rank table if it is to have one.
// `preview` gives the first node's task, with its variables as far as they are known.
absl::Status PrepareHccl(const v1::Job& job, const v1::LaunchRequest& request, JobWide& job_wide,
                         const std::function<absl::StatusOr<v1::Task>()>& preview);

// Comes after TorchContract.
void HcclContract(TaskDraft& draft);

}  // namespace coord
