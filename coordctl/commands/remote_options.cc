#include "coordctl/commands/remote_options.h"

#include <set>

#include "absl/strings/match.h"
#include "common/flags/values.h"
#include "common/job/environment.h"
#include "common/os/host.h"
#include "common/os/process.h"
#include "common/text/display.h"
#include "coordctl/migrate/slurm.h"
#include "coordctl/request/hosts.h"
#include "coordctl/session/embedded.h"

namespace coord::cli {
namespace {

constexpr absl::Duration kSshTimeout = absl::Seconds(15);
constexpr absl::Duration kSlurmTimeout = absl::Seconds(120);  // A prolog may run first.

// True of every rank. With Slurm's others, frameworks would take the ranks for its tasks.
constexpr const char* kAllocationVariables[] = {"SLURM_JOB_ID",        "SLURM_JOB_NAME",
                                                "SLURM_ARRAY_JOB_ID",  "SLURM_ARRAY_TASK_ID",
                                                "SLURM_RESTART_COUNT", "SLURM_SUBMIT_DIR"};

absl::StatusOr<HostPort> ParseListenAddress(const std::string& text) {
  ASSIGN_OR_RETURN(HostPort address, ParseHostPort(text, /*default_port=*/0));
  if (IsIpAddress(address.host)) return address;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not an IP address; for any, write 0.0.0.0:PORT"));
}

absl::StatusOr<std::string> ParseAgentDirectory(const std::string& text) {
  if (Printable(text) == text && !absl::StrContains(text, ':')) return AbsolutePath(text);
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " cannot be a part of PATH"));
}

absl::Status KeepToThisHost(v1::JobSpec& spec) {
  const std::string own = LocalNodeName();
  for (std::string& name : *spec.mutable_hosts()) {
    if (name == "localhost") name = own;
    if (name == own) continue;
    return absl::NotFoundError(absl::StrCat("there is no node named ", name, ", only ", own,
                                            "; to reach other hosts without a cluster, add --ssh"));
  }
  return absl::OkStatus();
}

// Fills in the hosts, or checks those that are named. Returns all that the job may use.
absl::StatusOr<std::vector<std::string>> FitToAllocation(const EnvironmentMap& environment,
                                                         v1::JobSpec& spec) {
  ASSIGN_OR_RETURN(std::vector<std::string> allocation, SlurmHosts(environment));
  const std::set<std::string> allocated(allocation.begin(), allocation.end());
  for (const auto* list : {&spec.hosts(), &spec.exclude()}) {
    for (const std::string& name : *list) {
      if (allocated.contains(name)) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(name, " is not in this Slurm allocation, which has ", JoinSome(allocation),
                       "; to leave the allocation aside, add --local, --ssh or --config"));
    }
  }
  const bool named = !spec.hosts().empty();
  if (!named) spec.mutable_hosts()->Add(allocation.begin(), allocation.end());
  RemoveExcludedHosts(spec);
  std::vector<std::string> hosts(spec.hosts().begin(), spec.hosts().end());
  // A list would have the ranks spread over all of it.
  const bool sized = (spec.ranks() > 0 && spec.nodes() == 0) || !spec.hccl().rank_table().empty();
  if (!named && sized) spec.clear_hosts();
  return hosts;
}

}  // namespace

void RemoteOptions::Declare(Flags& flags) {
  flags.Switch("--ssh", "Start agents on the hosts through ssh, for this job alone", ssh_);
  flags.Text("--ssh-command", "COMMAND", "The same, through a command such as 'ssh -p 2222'",
             ssh_command_);
  flags.Parsed("--agent-dir", "DIR",
               "Where those hosts have coord-agent (default: as here, or PATH)", agent_directory_,
               ParseAgentDirectory);
  flags.Parsed("--listen", "IP[:PORT]", "Where those agents connect back to (default: any port)",
               listen_, ParseListenAddress);
  flags.Parsed("--start-timeout", "DURATION",
               "How long to wait for them (default: 15s, or 2m under Slurm)", start_timeout_,
               ParseDuration);
}

absl::Status RemoteOptions::Configure(Session& session, const Session::Options& connection) {
  const bool ssh = ssh_ || !ssh_command_.empty();
  if (ssh && connection.local)
    return absl::InvalidArgumentError("--ssh and --local contradict each other");
  const EnvironmentMap environment = ToMap(CurrentEnvironment());
  if (!connection.local) RETURN_IF_ERROR(CheckOnlySlurmTask(environment));
  if (ssh) {
    via_ = RemoteHosts::Via::kSsh;
  } else if (!connection.local && connection.config.empty() && InSlurmAllocation(environment)) {
    via_ = RemoteHosts::Via::kSlurm;
  }
  return remote() ? absl::OkStatus() : session.Configure(connection);
}

absl::StatusOr<std::optional<RemoteHosts>> RemoteOptions::Resolve(
    v1::LaunchRequest& request) const {
  v1::JobSpec& spec = *request.mutable_spec();
  if (!remote()) {
    RETURN_IF_ERROR(KeepToThisHost(spec));
    return std::nullopt;
  }
  const bool ssh = via_ == RemoteHosts::Via::kSsh;
  RemoteHosts hosts{.via = ssh ? RemoteHosts::Via::kSsh : RemoteHosts::Via::kSlurm,
                    .ssh_command = ssh_command_.empty() ? "ssh" : ssh_command_,
                    .listen_address = listen_.host,
                    .listen_port = listen_.port,
                    .start_timeout = start_timeout_.value_or(ssh ? kSshTimeout : kSlurmTimeout)};
  ASSIGN_OR_RETURN(hosts.agent_directory, agent_directory_.empty()
                                              ? ParseAgentDirectory(SiblingProgram(""))
                                              : agent_directory_);
  const EnvironmentMap environment = ToMap(CurrentEnvironment());
  if (InSlurmAllocation(environment) && (!ssh || spec.hosts().empty())) {
    ASSIGN_OR_RETURN(hosts.names, FitToAllocation(environment, spec));
    for (const char* name : kAllocationVariables) {
      if (!environment.contains(name)) continue;
      AddVariable(*request.mutable_program()->mutable_variables(), v1::ORIGIN_DEFAULT, name,
                  environment.at(name));
    }
  } else if (spec.hosts().empty()) {
    return absl::InvalidArgumentError("--ssh needs --hosts or --hostfile");
  } else {
    RemoveExcludedHosts(spec);
    hosts.names.assign(spec.hosts().begin(), spec.hosts().end());
  }
  spec.clear_exclude();
  if (hosts.names.empty()) return absl::InvalidArgumentError("every host is excluded");
  for (const std::string& name : hosts.names) {
    if (!absl::StartsWith(name, "-")) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(name), " is not a host: it would be taken for an option"));
  }
  return hosts;
}

}  // namespace coord::cli
