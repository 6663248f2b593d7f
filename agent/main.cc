// coord-agent: runs jobs on one host for a coordinator.
#include <sys/prctl.h>

#include "agent/agent_metrics.h"
#include "agent/discovery/discovery.h"
#include "agent/kubelet/pod_cards.h"
#include "agent/node/agent.h"
#include "agent/node/enrolment.h"
#include "agent/node/network.h"
#include "agent/spool/cgroup.h"
#include "agent/tethered/tethered_agent.h"
#include "common/flags/flags.h"
#include "common/flags/values.h"
#include "common/grpc/transport.h"
#include "common/health/ascend.h"
#include "common/log/log.h"
#include "common/loop/clock_watch.h"
#include "common/monitoring/endpoint.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/os/systemd.h"

namespace coord::agent {
namespace {

// From what --cgroup says to the directory that is used, or to nothing.
absl::Status SettleCgroupParent(std::string& parent) {
  const std::string chosen = std::exchange(parent, "");
  if (chosen == "none") return absl::OkStatus();
  const absl::StatusOr<std::string> found = spool::FindCgroupParent(chosen);
  if (!found.ok() && !chosen.empty()) return WithContext(found.status(), "--cgroup");
  if (!found.ok()) LogInfo("jobs get no cgroups: ", found.status().message());
  parent = found.value_or("");
  return absl::OkStatus();
}

// How the agent fits in with what runs it and watches it.
struct Surroundings {
  void Declare(Flags& flags) {
    monitoring.Declare(flags);
    kubelet.Declare(flags);
    flags.Switch("--no-new-privileges", "Keep ranks from gaining privileges, as through sudo",
                 no_new_privileges);
    flags.Switch("--stop-jobs-on-exit", "On TERM, stop the jobs with their grace periods first",
                 stop_jobs_on_exit);
  }

  MonitoringOptions monitoring;
  KubeletOptions kubelet;
  bool no_new_privileges = false;
  bool stop_jobs_on_exit = false;
};

absl::Status Serve(EnrolmentOptions enrolment, AgentOptions options, DiscoveryOptions discovery,
                   const Surroundings& surroundings) {
  if (surroundings.no_new_privileges && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return ErrnoError("--no-new-privileges");
  }
  ASSIGN_OR_RETURN(enrolment.state_directory, AbsolutePath(enrolment.state_directory));
  ASSIGN_OR_RETURN(options.work_directory, AbsolutePath(options.work_directory));
  if (access(options.work_directory.c_str(), W_OK) != 0) {
    return ErrnoError("cannot use --work-dir " + options.work_directory);
  }
  if (!options.interface.empty()) {
    RETURN_IF_ERROR(WithContext(DescribeNetwork(options.interface, "").status(), "--interface"));
  }
  RETURN_IF_ERROR(WithContext(LoadFaultTable(discovery.fault_codes).status(), "--fault-codes"));
  ASSIGN_OR_RETURN(const Fd lock, LockStateDirectory(enrolment.state_directory));
  options.tasks.spool = enrolment.state_directory + "/tasks";
  RETURN_IF_ERROR(spool::CheckFormat(options.tasks.spool));
  RETURN_IF_ERROR(MakePrivateDirectory(options.tasks.spool));
  RETURN_IF_ERROR(SettleCgroupParent(options.tasks.cgroup_parent));

  options.tasks.open_files = RaiseOpenFileLimit().rlim_cur;
  EventLoop loop;
  const ClockWatch clock(loop, [](const std::string& news) { LogWarning(news); });
  MonitoringEndpoint monitoring(loop, enrolment.state_directory);
  RETURN_IF_ERROR(monitoring.Listen(surroundings.monitoring));
  const rpc::Dialer dial = std::bind_front(rpc::DialFromNode, std::ref(loop));
  ASSIGN_OR_RETURN(const std::unique_ptr<rpc::Channel> coordinator, Enrol(loop, dial, enrolment));
  std::optional<DiscoveryWatcher> watcher;
  options.cards_released = [&] { watcher->Refresh(); };
  std::optional<PodCards> pods;
  options.mark_holders = [&](v1::Topology& topology) { pods->Mark(topology); };
  Agent agent(loop, *coordinator, std::move(options));
  pods.emplace(loop, surroundings.kubelet, [&] { agent.SendTopology(); });
  monitoring.SetSource({.collect =
                            [&](Metrics& metrics) {
                              AddAgentMetrics(metrics, agent);
                              pods->AddMetrics(metrics);
                            },
                        .readiness = [&] { return agent.Readiness(); }});
  watcher.emplace(std::move(discovery), [&](v1::Topology topology, auto sampled_since) {
    loop.Post([&agent, topology = std::move(topology), sampled_since] {
      agent.SetTopology(topology, sampled_since);
    });
  });
  NotifyReady();
  loop.RunUntilTerminated([&] { return !agent.fatal_error().ok(); });
  if (surroundings.stop_jobs_on_exit) {
    agent.Leave();
    loop.RunUntilTerminated([&] { return agent.running_tasks() == 0; });
  }
  return agent.fatal_error();
}

int Main(std::vector<std::string> arguments) {
  if (arguments == std::vector<std::string>{"--tethered"}) return RunTethered();
  EnrolmentOptions enrolment;
  AgentOptions options{.version = kVersion, .work_directory = "/var/tmp"};
  DiscoveryOptions discovery;
  Surroundings surroundings;
  Flags flags("coord-agent",
              "Runs jobs on this host for a coordinator. Jobs outlive its restarts.");
  flags
      .Text("--state-dir", "DIR", "Where to keep this node's certificate and its jobs' output",
            enrolment.state_directory)
      .required = true;
  flags
      .Parsed("--join", "HOST:PORT", "The coordinator's address", enrolment.coordinator,
              [](const std::string& text) { return ParseHostPort(text); })
      .required = true;
  flags.Text("--token-file", "FILE", "A join token, for the first start or an expired certificate",
             enrolment.token_file);
  flags.Text("--name", "NAME", "This node's name (default: the host name)", enrolment.name);
  flags.Switch("--allow-root", "Let ranks run as root", options.tasks.allow_root);
  flags.Text("--interface", "NAME|CIDR",
             "Where peers reach this host (default: its route to the coordinator)",
             options.interface);
  flags
      .Add("--label", "KEY=VALUE,...",
           "Labels for jobs to select by; switch=NAME groups neighbours",
           [&](const std::string& text) { return ParseLabels(text, options.labels); })
      .repeatable = true;
  flags.Text("--hccn-conf", "FILE", "Ascend's device addresses (default: /etc/hccn.conf)",
             discovery.hccn_conf);
  flags.Text("--kernel-log", "FILE", "Where to look for NVIDIA's Xids (default: /dev/kmsg)",
             discovery.kernel_log);
  flags.Text("--fault-codes", "FILE", "Huawei's faultCode.json, to grade Ascend's faults by",
             discovery.fault_codes);
  flags.Parsed("--health-interval", "TIME", "How often to read the cards' counters (default: 10s)",
               discovery.health_interval,
               [](const std::string& text) -> absl::StatusOr<std::chrono::milliseconds> {
                 ASSIGN_OR_RETURN(const absl::Duration interval, ParseDuration(text));
                 if (interval < absl::Milliseconds(100) || interval > absl::Hours(24))
                   return absl::InvalidArgumentError("give from 100ms to 24h");
                 return absl::ToChronoMilliseconds(interval);
               });
  flags.Text("--work-dir", "DIR", "Where uploads are unpacked (default: /var/tmp)",
             options.work_directory);
  flags.Text("--cgroup", "DIR|none", "Under which jobs get their cgroups (default: the agent's)",
             options.tasks.cgroup_parent);
  flags.Parsed("--log-limit", "SIZE", "How much of the ranks' output to keep (default: 10G)",
               options.tasks.retention.max_output_bytes, ParseBytes);
  flags.Switch("--share-environment", "Give ranks this agent's variables, above their caller's",
               options.tasks.share_environment);
  surroundings.Declare(flags);
  flags.AllowFileAndEnvironment("COORD_AGENT_");
  flags.SetFooter(
      "Each option can also be a variable, such as COORD_AGENT_STATE_DIR.\n"
      "With --tethered alone, it serves one job for a coordctl that started it through ssh or "
      "srun.");
  if (const std::optional<int> status = flags.Parse(std::move(arguments))) return *status;

  StartLogging("coord-agent", surroundings.monitoring.log_format);
  const absl::Status status =
      Serve(std::move(enrolment), std::move(options), std::move(discovery), surroundings);
  if (!status.ok()) LogError(status.message());
  return status.ok() ? 0 : 2;
}

}  // namespace
}  // namespace coord::agent

int main(int argc, char** argv) { return coord::agent::Main({argv + 1, argv + argc}); }
