// What an Ascend chip's health level, fault codes and network state mean.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/hardware/lines.h"
#include "common/health/problem.h"
#include "common/status/status.h"

namespace coord {

// What a fault code calls for, in the terms of Huawei's device plugin. The worst comes last.
enum class FaultGrade {
  kNotHandle,
  kSubHealth,
  kRestartRequest,
  kRestartBusiness,
  kFreeRestartNpu,
  kRestartNpu,
  kPreSeparateNpu,
  kSeparateNpu,
};

struct FaultTable {
  std::map<uint64_t, FaultGrade> grades;
  bool complete = false;  // It is the vendor's.
};

// Reads the vendor's faultCode.json. Without a path, gives coord's own few codes.
absl::StatusOr<FaultTable> LoadFaultTable(const std::string& path);

struct FaultCode {
  uint64_t code = 0;
  std::string message;
};

struct AscendReadings {
  std::string level;  // "OK", "Warning", "Alarm", "Critical" or "UNKNOWN"; empty if not read.
  std::vector<FaultCode> codes;
  bool link_down = false;
  std::string network_failure;  // Why the chip's own probe of its network fails.
};

HealthProblems GradeAscend(const AscendReadings& readings, const FaultTable& table);

inline constexpr char kLinkDown[] = "roce-link-down";
inline constexpr char kUnreachable[] = "roce-unreachable";

// Takes the output of `npu-smi info -t health`, or a line of `hccn_tool -link -g` or
// `-net_health -g`, off the front of `lines`. False: something else is there.
absl::StatusOr<bool> TakeAscendReadings(Lines& lines, AscendReadings& readings);

}  // namespace coord
