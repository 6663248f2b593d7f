#pragma once

#include <cstdint>
#include <optional>

#include "coordctl/session/remote_hosts.h"

namespace coord::cli {

// What a command is about to do. Without a cluster, this decides how much has to be started.
struct Purpose {
  enum class Hardware { kNone, kIfCards, kAll };
  Hardware hardware = Hardware::kNone;
  bool launches = false;
  uint64_t job = 0;                   // The job that it concerns, if any.
  std::optional<RemoteHosts> remote;  // Where the agents are, if not in this process.
};

}  // namespace coord::cli
