#include "tests/bench/load/host.h"

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "common/job/conventions.h"
#include "common/os/clock.h"
#include "tests/bench/load/hardware.h"

namespace coord::load {
namespace {

constexpr size_t kStandingPorts = 16;

}  // namespace

Host::Host(Site& site, uint32_t index, std::string private_key, std::string public_key)
    : site_(site),
      index_(index),
      own_{.private_key = std::move(private_key)},
      public_key_(std::move(public_key)),
      connect_timer_(site.loop, [this] { own_.certificate.empty() ? Join() : Connect(); }),
      heartbeat_timer_(site.loop, [this] { SendHeartbeat(); }) {}

void Host::Join() {
  if (!channel_) channel_ = site_.dial(site_.token);
  v1::JoinRequest request;
  request.set_name(NameOf(index_));
  request.set_public_key_pem(public_key_);
  join_ = rpc::StartUnary(
      *channel_, rpc::kJoin, request, [this](const absl::StatusOr<v1::JoinResponse>& response) {
        if (!response.ok()) {
          std::fprintf(stderr, "%s\n", response.status().ToString().c_str());
          return connect_timer_.Start(site_.retry_delay);
        }
        site_.bytes += static_cast<int64_t>(response->ByteSizeLong());
        own_.certificate = response->certificate_pem();
        join_ = {};
        channel_ = site_.dial({site_.token.coordinator, site_.token.authority, own_});
        Connect();
      });
}

void Host::Connect() {
  control_ = rpc::Open(*channel_, rpc::kControl);
  control_.Listen({.message = std::bind_front(&Host::OnMessage, this),
                   .closed = [this](const absl::Status&) { OnClosed(); },
                   .connected = [this](const std::string&) { SayHello(); }});
}

void Host::SayHello() {
  v1::AgentMessage message;
  message.mutable_hello()->set_incarnation(1 + index_);
  message.mutable_hello()->set_protocol(kProtocol);
  *message.mutable_hello()->mutable_info() = InfoOf(index_);
  answers_due_ = 1;
  Send(std::move(message), kStandingPorts);
  for (const auto& [run_id, task] : tasks_) Report(task);
  Describe();
}

void Host::Scatter() {
  scattered_ = true;
  SetReady(false);
  Describe();
}

void Host::Describe() {
  v1::AgentMessage message;
  *message.mutable_topology() = TopologyOf(index_, scattered_);
  Send(std::move(message));
  SendHeartbeat();  // Its answer shows that the topology has been taken in.
}

void Host::OnClosed() {
  control_ = {};
  round_trip_.reset();
  heartbeat_timer_.Cancel();
  SetReady(false);
  connect_timer_.Start(site_.retry_delay);
}

void Host::SetReady(bool ready) {
  if (std::exchange(ready_, ready) == ready) return;
  site_.ready += ready ? 1 : -1;
  site_.greetings += ready ? 1 : 0;
  if (!std::exchange(has_been_ready_, true)) site_.joined();
}

void Host::OnMessage(const v1::CoordinatorMessage& message) {
  site_.bytes += static_cast<int64_t>(message.ByteSizeLong());
  if (message.has_assignments()) OnAssignments(message.assignments());
  if (message.has_order()) Obey(message.order());
  if (message.has_read_output()) SendOutput(message.read_output());
  if (message.has_ports_wanted()) Send({}, message.ports_wanted());
}

void Host::OnAssignments(const v1::Assignments& assignments) {
  round_trip_ = assignments.round_trip();
  round_trip_->set_returned_ns(UptimeNanos());
  heartbeat_timer_.Start(absl::Nanoseconds(assignments.heartbeat_interval_ns()));
  const auto is_listed = [&](const auto& entry) {
    return std::ranges::count(assignments.run_ids(), entry.first) > 0;
  };
  for (auto& entry : tasks_) {
    if (is_listed(entry) || entry.second.status.ended()) continue;
    End(entry.second, SIGKILL);
    Report(entry.second);
  }
  std::erase_if(tasks_, std::not_fn(is_listed));
  if (--answers_due_ == 0) SetReady(true);
}

void Host::Obey(const v1::TaskOrder& order) {
  const auto [entry, is_new] = tasks_.try_emplace(order.run_id());
  Task& task = entry->second;
  task.status.set_run_id(order.run_id());
  if (order.goal() != v1::TaskOrder::GOAL_RUN) {
    End(task, order.goal() == v1::TaskOrder::GOAL_KILL ? SIGKILL : SIGTERM);
    return Report(task);
  }
  if (!is_new) return;
  if (order.has_task()) {
    Start(order.task(), task);
  } else {
    task.status.set_error("its agent has no record of the job");
    End(task, 0);
  }
  Report(task, order.task().ports_size());
}

void Host::Start(const v1::Task& order, Task& task) {
  ++site_.started;
  ++site_.running;
  if (index_ == 0 && !order.files().empty()) site_.last_file = order.files(0);
  const std::string& command = order.program().arguments(0);
  task.status.set_started(true);
  task.status.set_has_output(command == "echo");
  *task.status.mutable_cards() = order.cards();
  for (const v1::Task::Rank& planned : order.ranks()) {
    v1::RankStatus& rank = *task.status.add_ranks();
    rank.set_rank(planned.rank());
    rank.set_state(v1::RANK_STATE_RUNNING);
    rank.set_pid(1'000'000 + planned.rank());
    if (order.wireup().mpi()) rank.mutable_mpi()->set_inits(1);
  }
  if (command != "sleep") return End(task, 0);
  if (!order.wireup().mpi()) return;
  for (const v1::Wireup::Block& block : order.wireup().layout()) task.nodes += block.nodes();
  task.fences = rpc::Open(*channel_, rpc::kJoinFences);
  task.fences.Listen({.message = [this, &task](const v1::FencePiece& piece) {
    site_.bytes += static_cast<int64_t>(piece.ByteSizeLong());
    task.bytes_due -= piece.data().size();
    if (piece.last() && task.bytes_due == 0 && piece.fence() + 1 == task.fence)
      ++site_.fences_passed;
  }});
  v1::FencePiece opening;
  opening.set_run_id(order.run_id());
  task.fences.Send(opening);
}

void Host::End(Task& task, int signal) {
  if (task.status.ended()) return;
  site_.running -= task.status.started() ? 1 : 0;
  task.fences = {};
  task.status.set_ended(true);
  for (v1::RankStatus& rank : *task.status.mutable_ranks()) {
    rank.set_state(v1::RANK_STATE_EXITED);
    rank.set_ended_ns(WallNanos());
    if (signal == 0) continue;
    rank.set_stopped_ns(rank.ended_ns());
    rank.set_signal(signal);
    rank.set_exit_code(kExitSignalBase + signal);
  }
}

void Host::EnterFence(size_t bytes) {
  const std::string part(bytes, static_cast<char>(index_));
  for (auto& [run_id, task] : tasks_) {
    if (!task.fences) continue;
    task.bytes_due = task.nodes * bytes;
    absl::string_view rest = part;
    do {
      v1::FencePiece piece = rpc::CutPiece(task.fence, rest);
      piece.set_protocol("PMIx");
      task.fences.Send(piece);
    } while (!rest.empty());
    ++task.fence;
  }
}

void Host::SendOutput(const v1::ReadOutput& request) {
  auto& stream = outputs_[request.reader()] = rpc::Open(*channel_, rpc::kSendOutput);
  stream.Listen({.closed = [this, reader = request.reader()](const absl::Status&) {
    outputs_.erase(reader);
  }});
  v1::NodeOutput opening;
  opening.set_reader(request.reader());
  stream.Send(opening);
  v1::NodeOutput lines;
  for (const uint32_t rank : request.query().ranks()) {
    v1::OutputChunk& chunk = *lines.mutable_batch()->add_chunks();
    chunk.set_rank(rank);
    chunk.set_channel(v1::CHANNEL_STDOUT);
    chunk.set_time_ns(WallNanos());
    chunk.set_data(NameOf(index_) + "\n");
    chunk.set_next(chunk.data().size());
  }
  stream.Send(lines);
  v1::NodeOutput end;
  end.set_last(true);
  stream.Send(end);
}

void Host::Report(const Task& task, size_t new_ports) {
  v1::AgentMessage message;
  *message.mutable_task() = task.status;
  Send(std::move(message), new_ports);
}

void Host::SendHeartbeat() {
  v1::AgentMessage message;
  message.mutable_heartbeat();
  ++answers_due_;
  Send(std::move(message));
}

void Host::Send(v1::AgentMessage message, size_t new_ports) {
  if (!control_) return;
  for (size_t i = 0; i < new_ports; ++i)
    message.add_reserved_ports(32'768 + ports_reserved_++ % 28'000);
  if (round_trip_) *message.mutable_round_trip() = *std::exchange(round_trip_, std::nullopt);
  const ClockReading now = ReadClocks();
  message.set_sent_ns(now.wall_ns);
  message.set_sent_uptime_ns(now.uptime_ns);
  control_.Send(message);
}

}  // namespace coord::load
