// An agent's identity: its key, and the certificate that it got for it by joining.
#pragma once

#include <memory>
#include <string>

#include "common/loop/event_loop.h"
#include "common/renewal/renewing_channel.h"

namespace coord::agent {

struct EnrolmentOptions {
  std::string state_directory;
  HostPort coordinator;
  std::string token_file;  // Needed only to join, and if the certificate expires.
  std::string name;        // Empty: the name it joined under, else the host's.
};

// The node's channel, which keeps its certificate fresh. A node that has none joins first: it waits
// for a coordinator that cannot be reached, and fails if it is refused.
absl::StatusOr<std::unique_ptr<rpc::Channel>> Enrol(EventLoop& loop, const rpc::Dialer& dial,
                                                    const EnrolmentOptions& options);

}  // namespace coord::agent
