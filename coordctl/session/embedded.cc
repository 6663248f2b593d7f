#include "coordctl/session/embedded.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "agent/discovery/discovery.h"
#include "agent/node/agent.h"
#include "agent/node/card_claims.h"
#include "common/flags/flags.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/rpc/in_process.h"
#include "common/time/time.h"
#include "coordctl/session/remote_agents.h"
#include "coordctl/session/tether.h"
#include "coordinator/service/coordinator.h"

namespace coord::cli {
namespace {

// One for each host, since a home directory may be shared between many.
absl::StatusOr<std::string> StateDirectory() {
  std::string base = GetEnv("COORD_STATE_DIR");
  if (base.empty()) base = UserDirectory("XDG_STATE_HOME", ".local/state") + "/coord";
  ASSIGN_OR_RETURN(std::string directory, AbsolutePath(absl::StrCat(base, "/", LocalNodeName())));
  for (const char* part : {"/tasks", "/work"}) {
    const absl::Status made = MakePrivateDirectory(directory + part);
    if (made.ok()) continue;
    return absl::Status(
        made.code(),
        absl::StrCat(made.message(), "; set COORD_STATE_DIR to a directory for job history"));
  }
  RETURN_IF_ERROR(spool::CheckFormat(directory + "/tasks"));
  return directory;
}

// Its executors have ended the ranks, but no one was left to write that down.
absl::Status RecordKilledLauncher(Store& store, v1::Job job) {
  job.mutable_stop()->set_final_state(v1::JOB_STATE_STOPPED);
  job.mutable_stop()->set_reason("the coordctl that ran it was killed");
  job.mutable_stop()->set_kill(true);
  *job.mutable_ended_at() = ToProto(absl::Now());
  while (job.tasks_size() < job.plan().nodes_size()) job.add_tasks();
  for (v1::TaskStatus& task : *job.mutable_tasks()) {
    task.set_ended(true);
    task.set_has_output(true);
  }
  return store.UpdateJob(JobMachine(std::move(job), {}, absl::ZeroDuration()).job());
}

class Embedded : public rpc::Channel {
 public:
  Embedded(EventLoop& loop, std::string directory, Store store)
      : loop_(loop),
        directory_(std::move(directory)),
        store_(std::move(store)),
        coordinator_(loop, store_, {.tether = tether_name_}),
        as_node_(loop, coordinator_.router(), node_),
        as_user_(loop, coordinator_.router(), user_) {}

  absl::Status Start(const Purpose& purpose) {
    if (purpose.remote) {
      remote_agents_.emplace(loop_, coordinator_, *purpose.remote);
      RETURN_IF_ERROR(remote_agents_->Start(purpose.hardware == Purpose::Hardware::kAll));
    } else {
      RETURN_IF_ERROR(StartOwnAgent(purpose));
    }
    if (purpose.launches) {
      ASSIGN_OR_RETURN(
          tether_, Tether::Listen(loop_, directory_, tether_name_, coordinator_.router(), user_));
    }
    return absl::OkStatus();
  }

  std::shared_ptr<rpc::Call> Open(const std::string& method) override {
    return as_user_.Open(method);
  }

 private:
  absl::Status StartOwnAgent(const Purpose& purpose) {
    coordinator_.AddLocalNode(node_);
    agent::Agent& agent =
        agent_.emplace(loop_, as_node_,
                       agent::AgentOptions{
                           .version = kVersion,
                           .work_directory = directory_ + "/work",
                           .tasks = {.spool = directory_ + "/tasks",
                                     .allow_root = true,
                                     .tethered = true,
                                     .expects_tasks = purpose.launches,
                                     .admit = std::bind_front(&agent::CardClaims::Claim, &claims_)},
                           .cards_released = [this] {
                             if (watcher_) watcher_->Refresh();
                           }});
    const auto now = std::chrono::steady_clock::now();
    if (purpose.hardware == Purpose::Hardware::kNone) {
      Describe({}, now);
    } else if (const DiscoveryOptions options{.only_if_cards =
                                                  purpose.hardware == Purpose::Hardware::kIfCards};
               purpose.launches && HasVendorSoftware(options)) {
      // So that a card which fails under the job gets the blame.
      watcher_.emplace(options, [this](const v1::Topology& topology, auto sampled_since) {
        loop_.Post([=, this, alive = std::weak_ptr(alive_)] {
          if (!alive.expired()) Describe(topology, sampled_since);
        });
      });
    } else {
      Describe(DiscoverOnce(options), now);
    }
    loop_.RunUntil([&] { return coordinator_.IsReady(node_) || !agent.fatal_error().ok(); });
    return agent.fatal_error();
  }

  void Describe(v1::Topology topology, std::chrono::steady_clock::time_point sampled_since) {
    claims_.Survey(topology);
    agent_->SetTopology(std::move(topology), sampled_since);
  }

  EventLoop& loop_;
  const std::string directory_;
  const std::string tether_name_ = RandomHex(8);
  const Identity node_{Role::kNode, LocalNodeName()};
  const Identity user_{Role::kAdmin, CurrentAccount().name};
  Store store_;
  Coordinator coordinator_;
  rpc::InProcessChannel as_node_;
  rpc::InProcessChannel as_user_;
  agent::CardClaims claims_;
  std::optional<agent::Agent> agent_;
  std::optional<RemoteAgents> remote_agents_;
  std::unique_ptr<Tether> tether_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();  // The loop may outlive this.
  std::optional<DiscoveryWatcher> watcher_;
};

}  // namespace

std::string LocalNodeName() {
  const std::string name = HostName();
  return CheckNodeName(name).ok() ? name : "localhost";
}

absl::StatusOr<std::unique_ptr<rpc::Channel>> OpenEmbedded(EventLoop& loop,
                                                           const Purpose& purpose) {
  ASSIGN_OR_RETURN(std::string directory, StateDirectory());
  ASSIGN_OR_RETURN(Store store, Store::Open(directory, Store::Kind::kShared));
  ASSIGN_OR_RETURN(std::vector<v1::Job> active, store.ActiveJobs());
  for (v1::Job& job : active) {
    if (job.id() == purpose.job) {
      absl::StatusOr<Fd> owner = Tether::Connect(directory, job.tether());
      if (owner.ok()) return rpc::DialSocket(loop, *std::move(owner));
      if (!absl::IsNotFound(owner.status())) return owner.status();
    }
    if (!Tether::IsAlive(directory, job.tether()))
      RETURN_IF_ERROR(RecordKilledLauncher(store, std::move(job)));
  }
  auto embedded = std::make_unique<Embedded>(loop, std::move(directory), std::move(store));
  RETURN_IF_ERROR(embedded->Start(purpose));
  return embedded;
}

}  // namespace coord::cli
