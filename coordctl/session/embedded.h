#pragma once

#include <memory>
#include <string>

#include "common/loop/event_loop.h"
#include "common/rpc/call.h"
#include "common/status/status.h"
#include "coordctl/session/purpose.h"

namespace coord::cli {

// The same coordinator as a cluster's, inside this process. Its agents are on the purpose's remote
// hosts, or else there is one, in this process too. For a job that another coordctl is running, the
// channel leads to that process instead.
absl::StatusOr<std::unique_ptr<rpc::Channel>> OpenEmbedded(EventLoop& loop, const Purpose& purpose);

// What this host is called as a node.
std::string LocalNodeName();

}  // namespace coord::cli
