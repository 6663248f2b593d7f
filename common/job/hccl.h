// What the coordinator, coordctl and the executor must agree on about HCCL.
#pragma once

#include <cstdint>
#include <vector>

#include "common/status/status.h"
#include "coord/v1/task.pb.h"

namespace coord {

inline constexpr uint32_t kHighestHcclPort = 65520;

// HCCL takes the variables of one of its two modes only.
inline constexpr const char* kRankTableVariables[] = {"RANK_TABLE_FILE", "RANK_ID", "RANK_SIZE"};
inline constexpr const char* kChiefVariables[] = {"CM_CHIEF_IP", "CM_CHIEF_PORT", "CM_CHIEF_DEVICE",
                                                  "CM_WORKER_IP", "CM_WORKER_SIZE"};

// Refuses what HCCL would, in the resolved environment of a rank on Ascend cards.
absl::Status CheckHcclVariables(const std::vector<const v1::Variable*>& environment);

}  // namespace coord
