#include "coordctl/session/session.h"

#include "common/grpc/transport.h"
#include "common/os/host.h"
#include "common/os/process.h"
#include "coordctl/migrate/slurm.h"
#include "coordctl/output/console.h"
#include "coordctl/session/embedded.h"

namespace coord::cli {

absl::Status Session::Configure(const Options& options) {
  // So that the jobs which `launch` runs there can be found.
  if (options.config.empty() && !options.local && InSlurmAllocation(ToMap(CurrentEnvironment()))) {
    Say("in a Slurm allocation; working without a cluster");
    return absl::OkStatus();
  }
  std::string path = options.config.empty() ? GetEnv("COORD_CONFIG") : options.config;
  if (path.empty()) {
    const std::string usual = UserDirectory("XDG_CONFIG_HOME", ".config") + "/coord/config.yaml";
    if (access(usual.c_str(), F_OK) == 0) path = usual;
  }
  if (options.local || path.empty()) {
    Say(options.local ? "" : "no cluster is configured; ", "working on this host alone");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(credentials_, ReadCredentials(path));
  if (const std::string address = GetEnv("COORD_COORDINATOR"); !address.empty()) {
    ASSIGN_OR_RETURN(credentials_->coordinator, ParseHostPort(address));
  }
  return absl::OkStatus();
}

absl::Status Session::Connect(const Purpose& purpose) {
  purpose_ = purpose;
  channel_.reset();
  if (local()) {
    ASSIGN_OR_RETURN(channel_, OpenEmbedded(loop_, purpose));
  } else {
    channel_ = rpc::Dial(loop_, *credentials_);
  }
  return absl::OkStatus();
}

}  // namespace coord::cli
