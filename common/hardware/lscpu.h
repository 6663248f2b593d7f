#pragma once

#include "common/status/status.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

// Reads `lscpu` in English or Chinese, ignoring the text around it. The online CPUs become
// allowed_cpus. Errors begin "line N: ".
absl::StatusOr<v1::Topology> ParseLscpu(absl::string_view text);

}  // namespace coord
