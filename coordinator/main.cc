// coordd: the coordinator of a cluster.
#include "common/flags/flags.h"
#include "common/flags/values.h"
#include "common/grpc/transport.h"
#include "common/log/log.h"
#include "common/loop/clock_watch.h"
#include "common/monitoring/endpoint.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/os/systemd.h"
#include "coordinator/kubernetes/publisher.h"
#include "coordinator/monitoring/cluster_metrics.h"
#include "coordinator/monitoring/standard_services.h"
#include "coordinator/own_certificates.h"
#include "coordinator/service/coordinator.h"
#include "coordinator/state_directory.h"

namespace coord {
namespace {

struct Settings {
  std::string state_directory;
  HostPort listen;
  std::optional<HostPort> advertise;
  std::string admin_user;
  uint32_t job_history = Store::kJobsKept;
  Coordinator::Options coordinator;
  MonitoringOptions monitoring;
  kubernetes::Options kubernetes;
};

// Port 0 stands for the port that is listened on.
HostPort AdvertisedAddress(const Settings& settings) {
  if (settings.advertise) return *settings.advertise;
  const bool wildcard = settings.listen.host == "0.0.0.0" || settings.listen.host == "::";
  return {wildcard ? HostName() : settings.listen.host, 0};
}

absl::Status Serve(const Settings& settings) {
  if (settings.coordinator.node_timeout < absl::Seconds(1)) {
    return absl::InvalidArgumentError("--node-timeout must be at least 1s");
  }
  const absl::Duration lifetime = settings.coordinator.certificate_lifetime;
  if (lifetime < absl::Seconds(5)) {
    return absl::InvalidArgumentError("--certificate-lifetime must be at least 5s");
  }
  RaiseOpenFileLimit();
  const std::string& directory = settings.state_directory;
  ASSIGN_OR_RETURN(const Fd lock, LockStateDirectory(directory));
  ASSIGN_OR_RETURN(const ClusterSecrets secrets, LoadOrCreateSecrets(directory));
  ASSIGN_OR_RETURN(Store store, Store::Open(directory, Store::Kind::kCluster));
  store.set_jobs_kept(settings.job_history);

  EventLoop loop;
  const ClockWatch clock(loop, [&store](const std::string& news) {
    LogWarning(news);
    store.Record(kSystem, "notice", "coordd", news).IgnoreError();
  });
  Coordinator coordinator(loop, store, settings.coordinator);
  RETURN_IF_ERROR(coordinator.OpenCluster(secrets.authority, secrets.join_secret));
  StandardServices standard_services(coordinator.router());
  HostPort advertised = AdvertisedAddress(settings);
  OwnCertificates certificates(loop, coordinator.gatekeeper(), secrets.authority, lifetime);
  ASSIGN_OR_RETURN(const KeyPair own, certificates.IssueForServer(advertised.host));
  ASSIGN_OR_RETURN(
      const std::unique_ptr<rpc::Server> server,
      rpc::Listen(loop, coordinator.router(), settings.listen, secrets.authority.certificate, own));
  if (advertised.port == 0) advertised.port = server->port();
  ASSIGN_OR_RETURN(const std::string admin,
                   certificates.Maintain(*server, directory, advertised, settings.admin_user));

  kubernetes::Publisher publisher(loop, coordinator.services().fleet, settings.kubernetes);
  RETURN_IF_ERROR(publisher.Start(directory + "/join-token"));
  MonitoringEndpoint monitoring(loop, directory);
  RETURN_IF_ERROR(monitoring.Listen(settings.monitoring));
  monitoring.SetSource({.collect =
                            [&](Metrics& metrics) {
                              AddClusterMetrics(metrics, coordinator);
                              publisher.AddMetrics(metrics);
                            },
                        .readiness = absl::OkStatus});

  LogInfo("listening on ", HostPort{settings.listen.host, server->port()}.ToString());
  if (const absl::Status token = coordinator.gatekeeper().CheckOwnToken(); !token.ok()) {
    LogInfo(directory, "/join-token: ", token.message());
  } else {
    LogInfo("to add a host, copy ", directory,
            "/join-token there and run: coord-agent --state-dir DIR --join ", advertised.ToString(),
            " --token-file join-token");
  }
  LogInfo("to run jobs as ", admin, ", copy ", directory,
          "/admin.yaml to ~/.config/coord/config.yaml");
  NotifyReady();
  loop.RunUntilTerminated([] { return false; });
  return absl::OkStatus();
}

int Main(std::vector<std::string> arguments) {
  Settings settings;
  Flags flags("coordd", "Coordinates a cluster. Jobs outlive its restarts.");
  flags
      .Text("--state-dir", "DIR", "Where to keep the cluster's keys, nodes and jobs",
            settings.state_directory)
      .required = true;
  flags
      .Parsed("--listen", "HOST:PORT", "Where to listen, such as 0.0.0.0:7410", settings.listen,
              [](const std::string& text) { return ParseHostPort(text); })
      .required = true;
  flags.Parsed("--advertise", "NAME[:PORT]",
               "The address to write in admin.yaml (default: --listen, or the host name)",
               settings.advertise,
               [](const std::string& text) { return ParseHostPort(text, /*default_port=*/0); });
  flags.Text("--admin-user", "USER",
             "Whom admin.yaml runs ranks as (default: who first started coordd)",
             settings.admin_user);
  flags.Parsed("--node-timeout", "DURATION",
               "How long a node may be silent until it is lost (default: 30s)",
               settings.coordinator.node_timeout, ParseDuration);
  flags.Parsed("--job-history", "N", "How many finished jobs to remember (default: 1000)",
               settings.job_history, ParseCount);
  flags.Parsed("--certificate-lifetime", "DURATION",
               "How long certificates last; they renew after a third of it (default: 365d)",
               settings.coordinator.certificate_lifetime, ParseDuration);
  settings.monitoring.Declare(flags);
  settings.kubernetes.Declare(flags);
  flags.AllowFileAndEnvironment("COORDD_");
  flags.SetFooter("Each option can also be a variable, such as COORDD_STATE_DIR.");
  if (const std::optional<int> status = flags.Parse(std::move(arguments))) return *status;

  StartLogging("coordd", settings.monitoring.log_format);
  const absl::Status status = Serve(settings);
  if (!status.ok()) LogError(status.message());
  return status.ok() ? 0 : 2;
}

}  // namespace
}  // namespace coord

int main(int argc, char** argv) { return coord::Main({argv + 1, argv + argc}); }
