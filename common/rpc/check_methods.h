// The Checks service of check.proto.
#pragma once

#include "common/rpc/stream.h"
#include "coord/v1/check.pb.h"

namespace coord::rpc {

inline constexpr Method<v1::CheckRequest, v1::CheckEvent> kCheck{"/coord.v1.Checks/Check"};

}  // namespace coord::rpc
