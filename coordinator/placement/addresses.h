#pragma once

#include <string>
#include <vector>

#include "common/status/status.h"
#include "coord/v1/node.pb.h"

namespace coord {

// For each of a job's nodes, the address at which the others reach it. `interface` is the job's
// own choice, if any.
absl::StatusOr<std::vector<v1::NetworkAddress>> ChooseAddresses(
    const std::vector<const v1::Node*>& nodes, const std::string& interface);

}  // namespace coord
