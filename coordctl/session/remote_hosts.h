#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace coord::cli {

// Hosts that have no standing agents, and how to start one on each for a single job.
struct RemoteHosts {
  enum class Via { kSsh, kSlurm };
  Via via = Via::kSsh;
  std::vector<std::string> names;
  std::string ssh_command;      // For a shell.
  std::string agent_directory;  // Searched for coord-agent on each host, before its PATH.
  std::string listen_address;   // Where the agents connect back to.
  uint16_t listen_port = 0;
  absl::Duration start_timeout;  // How long to wait with no further agent connecting.
};

}  // namespace coord::cli
