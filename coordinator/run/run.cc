#include "coordinator/run/run.h"

#include <google/protobuf/arena.h>

#include <algorithm>
#include <iterator>

namespace coord {
namespace {

constexpr size_t kOrderArenaBytes = size_t{64} << 10;

JobMachine::Instant Now() { return std::chrono::steady_clock::now(); }

void MoveToOurClock(v1::TaskStatus& status, int64_t offset_ns) {
  const auto moved = [offset_ns](int64_t time_ns) { return OnOurClock(time_ns, offset_ns); };
  for (v1::RankStatus& rank : *status.mutable_ranks()) {
    rank.set_stopped_ns(moved(rank.stopped_ns()));
    rank.set_ended_ns(moved(rank.ended_ns()));
    if (rank.has_mpi()) rank.mutable_mpi()->set_aborted_ns(moved(rank.mpi().aborted_ns()));
    if (rank.has_last_words())
      rank.mutable_last_words()->set_error_ns(moved(rank.last_words().error_ns()));
    if (rank.has_activity())
      rank.mutable_activity()->set_last_output_ns(moved(rank.activity().last_output_ns()));
  }
}

// What `visit` does to one run may end any of the others.
void ForEachSeat(Fleet::Member& member, const std::function<void(Fleet::Seat)>& visit) {
  for (const auto& [run_id, seat] : std::map(member.seats)) {
    if (member.seats.contains(run_id)) visit(seat);
  }
}

}  // namespace

Run::Run(EventLoop& loop, Fleet& fleet, v1::Job job, std::optional<TaskBuilder> builder, Ages ages,
         Observer observer)
    : loop_(loop),
      fleet_(fleet),
      ordered_(Now() - absl::ToChronoNanoseconds(ages.run)),
      machine_(std::move(job), Now(), ages.job),
      builder_(std::move(builder)),
      observer_(std::move(observer)),
      holds_ports_(this->job().tasks_size()),
      orders_(loop, [this](uint64_t node) { return SendOrder(static_cast<int>(node)); }),
      timer_(loop, [this] { Apply([this] { machine_.OnTime(Now()); }); }) {
  for (int i = 0; i < this->job().tasks_size(); ++i) {
    const v1::NodePlan& node = this->job().plan().nodes(i);
    Fleet::Member* member = fleet_.Find(node.name());
    if (member == nullptr) continue;
    member->seats[this->job().run_id()] = {this, i};
    for (const uint32_t port : node.ports())
      holds_ports_[i] = std::erase(member->reserved_ports, port) > 0;
    orders_.Add(i);
    if (member->node.state() == v1::NODE_STATE_LOST)
      machine_.SetSilent(i, true, Now(), fleet_.node_timeout());
  }
  if (machine_.deadline() || IsFinal(machine_.state())) timer_.Start(absl::ZeroDuration());
}

Run::~Run() {
  for (int i = 0; i < job().tasks_size(); ++i) {
    const v1::NodePlan& node = job().plan().nodes(i);
    Fleet::Member* member = fleet_.Find(node.name());
    if (member == nullptr) continue;
    member->seats.erase(job().run_id());
    if (holds_ports_[i])
      std::ranges::copy(node.ports(), std::back_inserter(member->reserved_ports));
    if (job().tasks(i).ended()) continue;
    for (const v1::Card& card : node.cards())
      member->stray_cards[job().run_id()].push_back(card.index());
    // The answer frees them. The task may have ended after the job did, or never have begun.
    v1::CoordinatorMessage message;
    message.mutable_order()->set_run_id(job().run_id());
    message.mutable_order()->set_goal(v1::TaskOrder::GOAL_KILL);
    member->Send(message);
  }
}

void Run::Apply(const std::function<void()>& event) {
  const v1::JobState state = machine_.state();
  const v1::TaskOrder::Goal goal = machine_.goal();
  const bool for_good = job().stop().for_good();
  event();
  if (const auto deadline = machine_.deadline()) timer_.Start(absl::FromChrono(*deadline - Now()));
  if (machine_.goal() != goal) {
    for (int i = 0; i < job().tasks_size(); ++i) orders_.Add(i);
  }
  if (machine_.state() == state && machine_.goal() == goal && job().stop().for_good() == for_good &&
      !IsFinal(state)) {
    return;
  }
  const Callback changed = observer_.changed;
  changed();
}

size_t Run::SendOrder(int node_index) {
  const v1::TaskStatus& status = job().tasks(node_index);
  Fleet::Member* member = fleet_.Find(job().plan().nodes(node_index).name());
  if (member == nullptr || !member->control || status.ended()) return 0;
  // A task has hundreds of small parts.
  alignas(std::max_align_t) char block[kOrderArenaBytes];
  google::protobuf::Arena arena(block, sizeof block);
  v1::CoordinatorMessage& message = *v1::CoordinatorMessage::default_instance().New(&arena);
  v1::TaskOrder& order = *message.mutable_order();
  order.set_run_id(job().run_id());
  order.set_goal(machine_.goal());
  order.set_age_ns(std::chrono::nanoseconds(Now() - ordered_).count());
  if (order.goal() == v1::TaskOrder::GOAL_RUN && !status.started() && builder_) {
    builder_->Build(job(), node_index, *order.mutable_task());
    holds_ports_[node_index] = false;
  }
  member->Send(message);
  return message.GetCachedSize();
}

void Run::Stop(const std::string& reason, bool kill, bool force) {
  Apply([&] { machine_.Stop(reason, kill, force); });
}

void Run::JoinFences(int node_index, rpc::FenceStream stream) {
  if (!fences_) fences_.emplace(loop_, job());
  fences_->Accept(node_index, std::move(stream));
}

// When the coordinator is the one that was cut off, nodes go silent within a heartbeat or two of
// each other, and come back as each gets through. Neither is a reason to give up on some of them.
void Run::SetSilent(int node_index, bool silent) {
  const absl::Duration patience = silent ? fleet_.node_timeout() / 2 : fleet_.node_timeout();
  Apply([&] { machine_.SetSilent(node_index, silent, Now(), patience); });
}

void Run::OnNodeConnected(Fleet::Member& member) {
  ForEachSeat(member, [](Fleet::Seat seat) {
    seat.run->holds_ports_[seat.node_index] = false;  // Each connection has ports of its own.
    seat.run->orders_.Add(seat.node_index);
    seat.run->SetSilent(seat.node_index, false);
  });
}

void Run::OnNodeDrained(Fleet::Member& member) {
  for (const auto& [run_id, seat] : member.seats) seat.run->orders_.OnDrained(seat.node_index);
}

void Run::OnNodeLost(Fleet::Member& member) {
  ForEachSeat(member, [](Fleet::Seat seat) { seat.run->SetSilent(seat.node_index, true); });
}

bool Run::OnTaskStatus(Fleet::Member& member, v1::TaskStatus status) {
  const auto found = member.seats.find(status.run_id());
  if (found == member.seats.end()) {
    // A node speaks only for its own tasks, so this is about no job, only about the node's cards.
    member.stray_cards[status.run_id()] = {status.cards().begin(), status.cards().end()};
    if (status.ended()) member.stray_cards.erase(status.run_id());
    return false;
  }
  MoveToOurClock(status, member.clock_offset_ns());
  Run& run = *found->second.run;
  const int node_index = found->second.node_index;
  run.Apply([&] {
    run.machine_.OnTaskStatus(node_index, std::move(status), Now());
    if (IsFinal(run.machine_.state())) return;
    if (run.fences_) run.fences_->OnTaskStatus(node_index);
    run.observer_.task_changed(node_index);
  });
  return true;
}

}  // namespace coord
