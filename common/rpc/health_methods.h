// The Health service of health.proto.
#pragma once

#include "common/rpc/stream.h"
#include "coord/v1/health.pb.h"

namespace coord::rpc {

inline constexpr Method<v1::GetHealthRequest, v1::HealthReport> kGetHealth{
    "/coord.v1.Health/GetHealth"};
inline constexpr Method<v1::DrainRequest, v1::DrainResponse> kDrain{"/coord.v1.Health/Drain"};
inline constexpr Method<v1::DrainRequest, v1::DrainResponse> kUndrain{"/coord.v1.Health/Undrain"};

}  // namespace coord::rpc
