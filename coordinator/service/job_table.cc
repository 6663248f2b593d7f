#include "coordinator/service/job_table.h"

#include "absl/container/flat_hash_map.h"
#include "absl/time/clock.h"
#include "common/log/log.h"
#include "common/text/display.h"
#include "common/time/time.h"
#include "coordinator/placement/hccl_placement.h"
#include "coordinator/service/admission.h"

namespace coord {
namespace {

constexpr size_t kMostWaitingLaunches = 1000;
constexpr size_t kMostWaitingUploadBytes = size_t{1} << 30;
constexpr absl::Duration kSaveRetryDelay = absl::Seconds(1);

JobMachine::Instant Now() { return std::chrono::steady_clock::now(); }

void MoveToOurClock(v1::TaskStatus& status, int64_t offset_ns) {
  const auto moved = [offset_ns](int64_t time_ns) {
    return time_ns == 0 ? 0 : time_ns + offset_ns;
  };
  for (v1::RankStatus& rank : *status.mutable_ranks()) {
    rank.set_stopped_ns(moved(rank.stopped_ns()));
    rank.set_ended_ns(moved(rank.ended_ns()));
    if (rank.has_mpi()) rank.mutable_mpi()->set_aborted_ns(moved(rank.mpi().aborted_ns()));
    if (rank.has_last_words())
      rank.mutable_last_words()->set_error_ns(moved(rank.last_words().error_ns()));
  }
}

// Slurm may number the cards of each allocation from 0, so two jobs can hold different "card 0"s.
bool IsAnotherCard(uint32_t index, const v1::NodePlan& held, const v1::Topology& here) {
  const auto theirs = std::ranges::find(held.cards(), index, &v1::Card::index);
  const auto ours = std::ranges::find(here.cards(), index, &v1::Card::index);
  return theirs != held.cards().end() && ours != here.cards().end() && !theirs->bus_id().empty() &&
         !ours->bus_id().empty() && theirs->bus_id() != ours->bus_id();
}

}  // namespace

JobTable::JobTable(EventLoop& loop, Store& store, Fleet& fleet, std::string tether,
                   Observer observer)
    : loop_(loop),
      store_(store),
      fleet_(fleet),
      tether_(std::move(tether)),
      observer_(std::move(observer)),
      retry_timer_(loop, [this] {
        waiting_.remove_if([this](WaitingLaunch& launch) { return TryLaunch(launch); });
      }) {}

absl::Status JobTable::Resume() {
  ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, store_.ActiveJobs());
  for (v1::Job& job : jobs) {
    LogInfo("job ", job.id(), " is still active");
    auto request = std::make_shared<v1::LaunchRequest>();
    const absl::Status read = store_.ReadPayload(job, *request);
    absl::StatusOr<TaskBuilder> builder = read.ok() ? TaskBuilder::Create(job, request) : read;
    if (!builder.ok()) {
      LogWarning("job ", job.id(),
                 " cannot be started where it has not been: ", builder.status().message());
    }
    Activate(std::move(job), builder.ok() ? std::optional(*std::move(builder)) : std::nullopt);
  }
  return absl::OkStatus();
}

void JobTable::Launch(const std::string& user, v1::LaunchRequest request, LaunchStream stream) {
  WaitingLaunch launch{user, std::make_shared<v1::LaunchRequest>(std::move(request)),
                       std::move(stream)};
  if (TryLaunch(launch)) return;
  size_t bytes = launch.request->upload().size();
  for (const WaitingLaunch& other : waiting_) bytes += other.request->upload().size();
  if (waiting_.size() >= kMostWaitingLaunches || bytes > kMostWaitingUploadBytes) {
    return launch.stream.Finish(absl::FailedPreconditionError(
        absl::StrCat("at most ", kMostWaitingLaunches, " launches, with ",
                     FormatBytes(kMostWaitingUploadBytes), " of uploads, can wait for room")));
  }
  const auto entry = waiting_.insert(waiting_.end(), std::move(launch));
  entry->stream.Listen({.closed = [this, entry](const absl::Status&) { waiting_.erase(entry); }});
}

bool JobTable::TryLaunch(WaitingLaunch& launch) {
  const v1::LaunchRequest& request = *launch.request;
  bool wait = request.wait();
  v1::Job job;
  std::optional<TaskBuilder> builder;
  std::vector<std::string> warnings;
  // One transaction, so that two launches that share a store cannot both take a card.
  const absl::Status status = store_.Transaction([&]() -> absl::Status {
    ASSIGN_OR_RETURN(job, Admit(request, launch.user, absl::Now()));
    ASSIGN_OR_RETURN(const std::vector<NodeView> cluster, ViewCluster());
    ASSIGN_OR_RETURN(*job.mutable_plan(),
                     PlaceForHccl(*job.mutable_spec(), request.rank_table(), cluster));
    warnings = WarningsFor(job, request.program(), cluster);
    job.set_tether(tether_);
    job.set_node_count(job.plan().nodes_size());
    job.set_world_size(job.plan().world_size());

    RETURN_IF_ERROR(AddServices(job));
    if (!AssignPorts(job)) {
      wait = true;
      return absl::ResourceExhaustedError("the agents have yet to reserve more ports");
    }
    ASSIGN_OR_RETURN(builder, TaskBuilder::Create(job, launch.request));
    return request.dry_run() ? absl::OkStatus() : store_.AddJob(job, request);
  });
  if (absl::IsResourceExhausted(status) && wait) return false;
  if (!status.ok()) {
    launch.stream.Finish(status);
  } else if (request.dry_run()) {
    absl::StatusOr<v1::LaunchResponse> response = DescribeDryRun(std::move(job), *builder);
    if (response.ok()) response->mutable_warnings()->Add(warnings.begin(), warnings.end());
    launch.stream.Reply(response);
  } else {
    v1::LaunchResponse response;
    *response.mutable_job() = Summary(job);
    response.mutable_warnings()->Add(warnings.begin(), warnings.end());
    launch.stream.Reply(response);
    for (const v1::NodePlan& node : job.plan().nodes()) {
      std::deque<uint32_t>& reserved = fleet_.Find(node.name())->reserved_ports;
      reserved.erase(reserved.begin(), reserved.begin() + node.ports_size());
    }
    const ActiveJob& active = Activate(std::move(job), std::move(builder));
    for (int i = 0; i < active.machine.job().tasks_size(); ++i) SendOrder(active, i);
    LogInfo("job ", response.job().id(), " of ", launch.user, " starts ",
            Count(response.job().world_size(), "rank"), " on ",
            Count(response.job().node_count(), "node"));
  }
  return true;
}

bool JobTable::AssignPorts(v1::Job& job) {
  bool enough = true;
  for (int i = 0; i < job.plan().nodes_size(); ++i) {
    Fleet::Member& member = *fleet_.Find(job.plan().nodes(i).name());
    const size_t needed = PortsNeeded(job, i);
    if (needed <= member.reserved_ports.size()) {
      const auto first = member.reserved_ports.begin();
      job.mutable_plan()->mutable_nodes(i)->mutable_ports()->Add(first, first + needed);
    } else {
      enough = false;
      v1::CoordinatorMessage message;
      message.set_ports_wanted(needed);
      member.Send(message);
    }
  }
  return enough;
}

JobTable::ActiveJob& JobTable::Activate(v1::Job job, std::optional<TaskBuilder> builder) {
  const uint64_t id = job.id();
  for (int i = 0; i < job.plan().nodes_size(); ++i) {
    if (Fleet::Member* member = fleet_.Find(job.plan().nodes(i).name()))
      member->seats[job.run_id()] = {id, i};
  }
  const absl::Duration age = absl::Now() - FromProto(job.submitted_at());
  auto timer = std::make_unique<Timer>(loop_, [this, id] {
    Apply(id, [](JobMachine& machine) { machine.OnTime(Now()); }).IgnoreError();
  });
  ActiveJob& active =
      active_
          .emplace(id,
                   ActiveJob{{std::move(job), Now(), age}, std::move(builder), std::move(timer)})
          .first->second;
  if (active.machine.deadline()) active.timer->Start(absl::ZeroDuration());
  return active;
}

absl::Status JobTable::Apply(uint64_t id, const std::function<void(JobMachine&)>& event) {
  ActiveJob& active = active_.at(id);
  JobMachine& machine = active.machine;
  const v1::JobState state = machine.state();
  const v1::TaskOrder::Goal goal = machine.goal();
  event(machine);
  const v1::Job& job = machine.job();

  if (const auto deadline = machine.deadline())
    active.timer->Start(absl::FromChrono(*deadline - Now()));
  if (machine.goal() != goal) {
    for (int i = 0; i < job.tasks_size(); ++i) SendOrder(active, i);
  }
  if (machine.goal() == goal && machine.state() == state && !IsFinal(state))
    return absl::OkStatus();

  v1::Job saved = job;
  if (IsFinal(job.state())) *saved.mutable_ended_at() = ToProto(absl::Now());
  absl::Status status = store_.UpdateJob(saved);
  if (!status.ok()) LogError("job ", id, ": ", status.message());
  if (!IsFinal(job.state())) {
    observer_(job, -1);
  } else if (status.ok() || !tether_.empty()) {
    observer_(saved, -1);
    Retire(saved);
  } else {
    // No one is told of an end that a restart would forget.
    active.timer->Start(kSaveRetryDelay);
  }
  return status;
}

void JobTable::SendOrder(const ActiveJob& active, int node_index) {
  const v1::Job& job = active.machine.job();
  const v1::TaskStatus& status = job.tasks(node_index);
  Fleet::Member* member = fleet_.Find(job.plan().nodes(node_index).name());
  if (member == nullptr || status.ended()) return;
  v1::CoordinatorMessage message;
  v1::TaskOrder& order = *message.mutable_order();
  order.set_run_id(job.run_id());
  order.set_goal(active.machine.goal());
  if (order.goal() == v1::TaskOrder::GOAL_RUN && !status.started() && active.builder) {
    *order.mutable_task() = active.builder->Build(job, node_index);
  }
  member->Send(message);
}

void JobTable::Retire(const v1::Job& job) {
  LogInfo("job ", job.id(), " has ended with status ", job.exit_code(), job.has_cause() ? ": " : "",
          job.cause().summary());
  for (int i = 0; i < job.tasks_size(); ++i) {
    Fleet::Member* member = fleet_.Find(job.plan().nodes(i).name());
    if (member == nullptr) continue;
    member->seats.erase(job.run_id());
    if (job.tasks(i).ended()) continue;
    for (const v1::Card& card : job.plan().nodes(i).cards())
      member->stray_cards[job.run_id()].push_back(card.index());
  }
  active_.erase(job.id());
  OnRoomChanged();
}

absl::StatusOr<v1::Job> JobTable::Stop(const std::string& user, const v1::StopRequest& request) {
  if (active_.contains(request.job())) {
    RETURN_IF_ERROR(Apply(request.job(), [&](JobMachine& machine) {
      machine.Stop("stopped by " + user, request.kill(), request.force());
    }));
  }
  ASSIGN_OR_RETURN(const v1::Job job, Find(request.job()));
  return Summary(job);
}

const v1::Job* JobTable::FindActive(uint64_t id) const {
  const auto found = active_.find(id);
  return found == active_.end() ? nullptr : &found->second.machine.job();
}

absl::StatusOr<v1::Job> JobTable::Find(uint64_t id) {
  if (const v1::Job* job = FindActive(id)) return *job;
  return store_.FindJob(id);
}

std::shared_ptr<const v1::LaunchRequest> JobTable::FindRequest(uint64_t id) const {
  const auto found = active_.find(id);
  return found == active_.end() || !found->second.builder ? nullptr
                                                          : found->second.builder->request();
}

absl::StatusOr<std::vector<NodeView>> JobTable::ViewCluster() {
  std::vector<NodeView> cluster;
  absl::flat_hash_map<absl::string_view, NodeView*> by_name;
  cluster.reserve(fleet_.members().size());
  for (const auto& [name, member] : fleet_.members()) {
    NodeView& view = cluster.emplace_back(NodeView{&member.node, &member.topology});
    by_name[name] = &view;
    for (const auto& [run_id, cards] : member.stray_cards) {
      for (const uint32_t card : cards) view.holders[card] = "a job that is being killed";
    }
  }
  const auto hold = [&](const v1::Job& job) {
    for (const v1::NodePlan& node : job.plan().nodes()) {
      const auto view = by_name.find(node.name());
      if (view == by_name.end()) continue;
      view->second->slots.push_back(job.plan().slot());
      for (const v1::RankPlan& rank : node.ranks()) {
        for (const uint32_t card : rank.cards()) {
          if (!tether_.empty() && IsAnotherCard(card, node, *view->second->topology)) continue;
          view->second->holders[card] = absl::StrCat("job ", job.id(), " rank ", rank.rank());
        }
      }
    }
  };
  for (const auto& [id, active] : active_) hold(active.machine.job());
  if (!tether_.empty()) {
    ASSIGN_OR_RETURN(const std::vector<v1::Job> shared, store_.ActiveJobs());
    std::ranges::for_each(shared, hold);
  }
  return cluster;
}

void JobTable::OnNodeConnected(Fleet::Member& member) {
  for (const auto& [run_id, seat] : std::map(member.seats)) {
    SendOrder(active_.at(seat.job), seat.node_index);
    Apply(seat.job, [index = seat.node_index](JobMachine& machine) {
      machine.SetSilent(index, false);
    }).IgnoreError();
  }
}

void JobTable::OnNodeLost(Fleet::Member& member) {
  for (const auto& [run_id, seat] : std::map(member.seats)) {
    Apply(seat.job, [index = seat.node_index](JobMachine& machine) {
      machine.SetSilent(index, true);
    }).IgnoreError();
  }
}

void JobTable::OnTaskStatus(Fleet::Member& member, v1::TaskStatus status) {
  const auto found = member.seats.find(status.run_id());
  if (found == member.seats.end()) {
    // A node speaks only for its own tasks, so this is about no job, only about the node's cards.
    member.stray_cards[status.run_id()] = {status.cards().begin(), status.cards().end()};
    if (status.ended()) member.stray_cards.erase(status.run_id());
    return OnRoomChanged();
  }
  const Fleet::Seat seat = found->second;
  MoveToOurClock(status, member.clock_offset_ns());
  Apply(seat.job, [&](JobMachine& machine) {
    machine.OnTaskStatus(seat.node_index, std::move(status), Now());
  }).IgnoreError();
  if (const v1::Job* job = FindActive(seat.job)) observer_(*job, seat.node_index);
}

void JobTable::OnRoomChanged() {
  if (!waiting_.empty()) retry_timer_.Start(absl::ZeroDuration());
}

}  // namespace coord
