// The Traces service of trace_service.proto.
#pragma once

#include "common/rpc/stream.h"
#include "coord/v1/trace_service.pb.h"

namespace coord::rpc {

inline constexpr Method<v1::ReadTracesRequest, v1::TraceEvent> kReadTraces{"/coord.v1.Traces/Read"};

}  // namespace coord::rpc
