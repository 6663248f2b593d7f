#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/status/status.h"

namespace coord::agent {

// The one of coordctl's `addresses` at which this host reaches its `port`. The first choice is the
// address that ssh or srun came from; that is another host's if they came through a gateway.
absl::StatusOr<std::string> FindWayBack(std::vector<std::string> addresses, uint16_t port);

}  // namespace coord::agent
