// An agent's identity: its key, and the certificate that it got for it by joining.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/loop/event_loop.h"
#include "common/rpc/call.h"
#include "common/tls/credentials.h"

namespace coord::agent {

struct EnrolmentOptions {
  std::string state_directory;
  HostPort coordinator;
  std::string token_file;  // Needed only until the node has joined.
  std::string name;        // Empty: the name it joined under, else the host's.
};

using Dialer = std::function<std::unique_ptr<rpc::Channel>(const Credentials&)>;

// Loads the node's credentials, after joining if it has none. Waits for a coordinator that cannot
// be reached, and fails if it is refused.
absl::StatusOr<Credentials> Enrol(EventLoop& loop, const Dialer& dial,
                                  const EnrolmentOptions& options);

}  // namespace coord::agent
