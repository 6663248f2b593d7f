#include "agent/tethered/tethered_agent.h"

#include <csignal>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "agent/discovery/discovery.h"
#include "agent/node/agent.h"
#include "agent/node/card_claims.h"
#include "agent/tethered/clean_exit.h"
#include "agent/tethered/way_back.h"
#include "common/flags/flags.h"
#include "common/grpc/transport.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "coord/v1/invitation.pb.h"

namespace coord::agent {
namespace {

constexpr int kExitError = 2;
constexpr size_t kLongestInvitation = kMiB;
// coordctl reads the output as it comes, and no one can once the job has ended.
constexpr uint64_t kKeptOutputBytes = 256 * kMiB;

int Report(const absl::Status& status) {
  if (status.ok()) return 0;
  WriteAll(STDERR_FILENO, absl::StrCat("coord-agent: ", Printable(status.message()), "\n"))
      .IgnoreError();
  return kExitError;
}

absl::StatusOr<v1::Invitation> ReadInvitation() {
  std::string line;
  char block[4 * kKiB];
  while (!absl::EndsWith(line, "\n") && line.size() < kLongestInvitation) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, block, sizeof block));
    if (count <= 0) break;
    line.append(block, count);
  }
  std::string bytes;
  v1::Invitation invitation;
  if (!absl::Base64Unescape(line, &bytes) || !invitation.ParseFromString(bytes) ||
      invitation.version().empty()) {
    return absl::InvalidArgumentError(
        "standard input did not bring coordctl's invitation; do not use ssh -n, or a shell "
        "start-up file that reads its input");
  }
  if (invitation.version() == kVersion) return invitation;
  return absl::FailedPreconditionError(absl::StrCat("this is version ", kVersion,
                                                    ", and coordctl is ", invitation.version(),
                                                    "; install the same here"));
}

absl::StatusOr<Credentials> Accept(EventLoop& loop, const v1::Invitation& invitation) {
  Credentials credentials{.authority = invitation.authority_pem()};
  credentials.coordinator.port = invitation.port();
  ASSIGN_OR_RETURN(credentials.coordinator.host,
                   FindWayBack({invitation.addresses().begin(), invitation.addresses().end()},
                               credentials.coordinator.port));
  if (invitation.join_secret().empty()) {
    credentials.own = {invitation.key_pem(), invitation.certificate_pem()};
    return credentials;
  }
  v1::JoinRequest request;
  request.set_name(GetEnv("SLURMD_NODENAME"));
  credentials.join_secret = invitation.join_secret();
  ASSIGN_OR_RETURN(std::string key, GeneratePrivateKey());
  ASSIGN_OR_RETURN(*request.mutable_public_key_pem(), PublicKeyOf(key));
  ASSIGN_OR_RETURN(const v1::JoinResponse joined,
                   rpc::CallAndWait(loop, *rpc::Dial(loop, credentials), rpc::kJoin, request));
  credentials.join_secret.clear();
  credentials.own = {std::move(key), joined.certificate_pem()};
  return credentials;
}

// What discovery has found, on its way to the agent.
struct Sighting {
  v1::Topology topology;
  std::chrono::steady_clock::time_point sampled_since;
};

class TetheredAgent {
 public:
  TetheredAgent(EventLoop& loop, rpc::Channel& coordinator, DiscoveryWatcher& watcher,
                std::string work_directory, std::string spool)
      : agent_(loop, coordinator,
               {.version = kVersion,
                .work_directory = std::move(work_directory),
                .tasks = {.spool = std::move(spool),
                          .retention = {.max_output_bytes = kKeptOutputBytes},
                          .allow_root = true,
                          .tethered = true,
                          .admit = std::bind_front(&TetheredAgent::Admit, this)},
                .cards_released = [&watcher] { watcher.Refresh(); }}),
        input_(loop, STDIN_FILENO, [this] { Leave(); }),
        hung_up_(loop, SIGHUP, [this] { Leave(); }),
        // Slurm's warning before a time limit. Leaving would cut the ranks' grace period short.
        terminated_(loop, SIGTERM, [this] { has_task_ ? agent_.StopTasks() : Leave(); }) {}

  bool done() const { return leaving_ || !status().ok(); }
  const absl::Status& status() const { return agent_.fatal_error(); }

  void Describe(Sighting sighting) {
    claims_.Survey(sighting.topology);
    agent_.SetTopology(std::move(sighting.topology), sighting.sampled_since);
  }

 private:
  void Leave() { leaving_ = true; }

  absl::Status Admit(const v1::Task& task) {
    has_task_ = true;
    return claims_.Claim(task);
  }

  bool leaving_ = false;
  bool has_task_ = false;
  CardClaims claims_;
  Agent agent_;
  ReadWatch input_;
  SignalWatch hung_up_;
  SignalWatch terminated_;
};

absl::Status Serve(const v1::Invitation& invitation, const std::string& work_directory,
                   const std::string& spool) {
  EventLoop loop;
  // Discovery is the slowest step, so it runs beside the others.
  std::optional<Sighting> news;
  DiscoveryWatcher watcher({.only_if_cards = !invitation.whole_topology()},
                           [&](const v1::Topology& topology, auto sampled_since) {
                             loop.Post([=, &news] { news = {topology, sampled_since}; });
                           });
  ASSIGN_OR_RETURN(const Credentials credentials, Accept(loop, invitation));
  const std::unique_ptr<rpc::Channel> coordinator = rpc::Dial(loop, credentials);
  TetheredAgent agent(loop, *coordinator, watcher, work_directory, spool);
  while (!agent.done()) {
    if (news) agent.Describe(*std::exchange(news, std::nullopt));
    loop.RunUntil([&] { return news || agent.done(); });
  }
  return agent.status();
}

}  // namespace

int RunTethered() {
  const absl::StatusOr<v1::Invitation> invitation = ReadInvitation();
  if (!invitation.ok()) return Report(invitation.status());
  std::string work_directory = GetEnv("TMPDIR");
  // srun hands on the TMPDIR of another host.
  if (!absl::StartsWith(work_directory, "/") || access(work_directory.c_str(), W_OK) != 0)
    work_directory = "/var/tmp";
  const absl::StatusOr<int> status = RunAndCleanUp(work_directory, [&](const std::string& spool) {
    return Report(Serve(*invitation, work_directory, spool));
  });
  return status.ok() ? *status : Report(status.status());
}

}  // namespace coord::agent
