#pragma once

#include <memory>

#include "common/loop/event_loop.h"
#include "common/rpc/call.h"
#include "common/status/status.h"
#include "coordctl/session/purpose.h"

namespace coord::cli {

// A cluster of this host alone: the same coordinator and agent, inside this process. For a job that
// another coordctl is running, the channel leads to that process instead.
absl::StatusOr<std::unique_ptr<rpc::Channel>> OpenLocalHost(EventLoop& loop,
                                                            const Purpose& purpose);

}  // namespace coord::cli
