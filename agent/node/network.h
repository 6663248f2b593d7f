#pragma once

#include <string>

#include "common/status/status.h"
#include "coord/v1/node.pb.h"

namespace coord::agent {

// This host's addresses, and the one that it prefers: that of `interface` if it is given, else the
// one from which it reaches `coordinator_address`. No name is resolved.
absl::StatusOr<v1::NodeInfo> DescribeNetwork(const std::string& interface,
                                             const std::string& coordinator_address);

}  // namespace coord::agent
