// What NVIDIA's counters and Xids mean for a card.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "common/health/problem.h"

namespace coord {

// What a card does not support stays zero.
struct NvidiaReadings {
  uint64_t corrected_ecc = 0;  // Both since the last reset.
  uint64_t uncorrected_ecc = 0;
  unsigned remapped_rows = 0;
  bool remap_pending = false;
  bool remap_failed = false;
  bool retirement_pending = false;
  uint64_t recovery_action = 0;
  uint64_t clock_reasons = 0;
  unsigned pcie_width = 0;
  unsigned pcie_max_width = 0;
  std::vector<uint32_t> nvlinks_down;
  bool had_nvlink = false;  // All links are down on a card that has no bridge.
  uint64_t nvlink_crc_errors = 0;
  uint64_t nvlink_replays = 0;
  uint64_t nvlink_recoveries = 0;
};

HealthProblems GradeNvidia(const NvidiaReadings& readings);

// `text` is the rest of the kernel's line, which NVML's events do not have.
v1::HealthProblem GradeXid(uint32_t xid, absl::string_view text);

// The Xid of a problem that GradeXid made.
std::optional<uint32_t> XidOf(const v1::HealthProblem& problem);

inline constexpr uint32_t kXidOffTheBus = 79;
inline constexpr uint32_t kXidRecoveryAction = 154;

}  // namespace coord
