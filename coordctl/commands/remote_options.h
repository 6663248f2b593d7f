#pragma once

#include <optional>
#include <string>

#include "common/flags/flags.h"
#include "coord/v1/cluster_service.pb.h"
#include "coordctl/session/session.h"

namespace coord::cli {

// How `launch` reaches other hosts without a cluster: through ssh, or in a Slurm allocation.
class RemoteOptions {
 public:
  void Declare(Flags& flags);

  // Configures `session`, after which remote() is known.
  absl::Status Configure(Session& session, const Session::Options& connection);
  bool remote() const { return via_.has_value(); }

  // For a session without a cluster: the hosts to start agents on, or none for this host alone.
  // It completes `request` with what that implies, such as the hosts of a Slurm allocation.
  absl::StatusOr<std::optional<RemoteHosts>> Resolve(v1::LaunchRequest& request) const;

 private:
  bool ssh_ = false;
  std::string ssh_command_;
  std::string agent_directory_;
  HostPort listen_{"::", 0};
  std::optional<absl::Duration> start_timeout_;
  std::optional<RemoteHosts::Via> via_;
};

}  // namespace coord::cli
