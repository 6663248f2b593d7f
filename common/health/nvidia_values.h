// The values of NVML's that grading goes by. tests/fakes/check-nvml-header compares them too.
#pragma once

#include <cstdint>

namespace coord {

// Clock event reasons. Not among these: idleness, clocks that were asked for, and the power cap.
inline constexpr uint64_t kThermalSlowdown = 0x20 | 0x40;
inline constexpr uint64_t kHardwareSlowdown = 0x8 | 0x80;

// Xid 154 numbers them the same.
enum RecoveryAction {
  kRecoverNothing = 0,
  kRecoverByReset = 1,
  kRecoverByReboot = 2,
  kRecoverByDrain = 3,
  kRecoverByDrainAndReset = 4,
};

}  // namespace coord
