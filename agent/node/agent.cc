#include "agent/node/agent.h"

#include "agent/node/network.h"
#include "common/job/conventions.h"
#include "common/log/log.h"
#include "common/os/clock.h"
#include "common/os/host.h"

namespace coord::agent {
namespace {

// The channel spaces out its real connection attempts; this only asks whether one has worked.
constexpr absl::Duration kReconnectDelay = absl::Milliseconds(250);
// After a refusal that takes a person or a renewal to end, such as for another version.
constexpr absl::Duration kRefusedDelay = absl::Seconds(2);
// Launches beyond this many at the same instant wait one round trip for more.
constexpr size_t kStandingPorts = 16;
constexpr size_t kTetheredPorts = 4;  // Such an agent serves one job.

}  // namespace

Agent::Agent(EventLoop& loop, rpc::Channel& coordinator, AgentOptions options)
    : coordinator_(coordinator),
      options_(std::move(options)),
      incarnation_(std::stoull(RandomHex(8), nullptr, 16)),
      ports_(options_.tasks.tethered ? kTetheredPorts : kStandingPorts),
      tasks_(loop, coordinator, ports_, options_.tasks,
             std::bind_front(&Agent::OnTaskStatus, this)),
      reconnect_timer_(loop, [this] { Connect(); }),
      heartbeat_timer_(loop, [this] {
        v1::AgentMessage message;
        message.mutable_heartbeat();
        Send(std::move(message));
      }) {
  Connect();
}

void Agent::Connect() {
  control_ = rpc::Open(coordinator_, rpc::kControl);
  control_.Listen({.message = std::bind_front(&Agent::OnMessage, this),
                   .closed = std::bind_front(&Agent::OnClosed, this),
                   .connected = std::bind_front(&Agent::SayHello, this)});
}

void Agent::SayHello(const std::string& coordinator_address) {
  absl::StatusOr<v1::NodeInfo> info = DescribeNetwork(options_.interface, coordinator_address);
  if (!info.ok()) return OnClosed(info.status());
  info->set_version(options_.version);
  info->set_work_directory(options_.work_directory);
  v1::AgentMessage message;
  message.mutable_hello()->set_incarnation(incarnation_);
  message.mutable_hello()->set_protocol(kProtocol);
  *message.mutable_hello()->mutable_info() = *std::move(info);
  ports_.Renew();
  said_hello_ = true;
  Send(std::move(message));
  tasks_.ReportAll();  // Before the node is ready, since they may hold cards.
  SendTopology();
}

void Agent::SetTopology(v1::Topology topology,
                        std::chrono::steady_clock::time_point sampled_since) {
  topology.mutable_labels()->insert(options_.labels.begin(), options_.labels.end());
  hardware_.Update(std::move(topology), sampled_since);
  SendTopology();
}

void Agent::Leave() {
  leaving_ = true;
  StopTasks();
}

std::optional<v1::Topology> Agent::Topology() const {
  std::optional<v1::Topology> topology = hardware_.Current();
  if (topology && options_.mark_holders) options_.mark_holders(*topology);
  return topology;
}

absl::Status Agent::Readiness() const {
  if (!welcomed_) return absl::UnavailableError("it is not connected to the coordinator");
  if (!hardware_.Current()) return absl::UnavailableError("it is still looking at its hardware");
  return absl::OkStatus();
}

void Agent::SendTopology() {
  std::optional<v1::Topology> topology = Topology();
  if (!topology) return;
  v1::AgentMessage message;
  *message.mutable_topology() = *std::move(topology);
  Send(std::move(message));
}

void Agent::OnTaskStatus(const v1::TaskStatus& status) {
  // First, so that the next launch does not find the cards busy with this task's dead processes.
  if (status.ended() && !status.cards().empty()) {
    if (hardware_.Release(status.cards())) SendTopology();
    if (options_.cards_released) options_.cards_released();
  }
  v1::AgentMessage message;
  *message.mutable_task() = status;
  Send(std::move(message));
}

void Agent::OnMessage(v1::CoordinatorMessage message) {
  if (message.assignments().has_round_trip()) {
    round_trip_ = message.assignments().round_trip();
    round_trip_->set_returned_ns(UptimeNanos());
  }
  if (!std::exchange(welcomed_, true)) {
    LogInfo("connected to the coordinator");
    tasks_.SetCutOff(false);
  }
  if (message.has_assignments()) {
    tasks_.Reconcile(message.assignments());
    heartbeat_timer_.Start(absl::Nanoseconds(message.assignments().heartbeat_interval_ns()));
  } else if (message.has_read_output()) {
    tasks_.SendOutput(message.read_output());
  } else if (message.has_ports_wanted()) {
    ports_.GrowTo(message.ports_wanted());
    ports_are_awaited_ = true;
    Send({});
  } else if (message.has_order()) {
    if (leaving_ && message.order().goal() == v1::TaskOrder::GOAL_RUN) return;
    tasks_.Obey(std::move(*message.mutable_order()));
    // The new ports can ride on the task's status, unless a launch has asked for some. That request
    // may have overtaken this order, and found the pool still full.
    ports_.Refill();
    if (std::exchange(ports_are_awaited_, false)) Send({});
  }
}

void Agent::Send(v1::AgentMessage message) {
  if (!said_hello_) return;
  ports_.Refill();
  for (const uint32_t port : ports_.Offer()) message.add_reserved_ports(port);
  if (message.ByteSizeLong() == 0) return;
  if (round_trip_) *message.mutable_round_trip() = *std::exchange(round_trip_, std::nullopt);
  const ClockReading now = ReadClocks();
  message.set_sent_ns(now.wall_ns);
  message.set_sent_uptime_ns(now.uptime_ns);
  control_.Send(message);
}

void Agent::OnClosed(const absl::Status& status) {
  control_ = {};
  said_hello_ = false;
  tasks_.SetCutOff(true);
  round_trip_.reset();  // The next coordinator may count from another boot.
  if (absl::IsPermissionDenied(status) || options_.tasks.tethered) {
    fatal_error_ = status;
    return;
  }
  if (std::exchange(welcomed_, false) || status.message() != last_complaint_) {
    last_complaint_ = std::string(status.message());
    LogWarning(last_complaint_, "; jobs go on, and the agent keeps trying");
  }
  const bool refused = absl::IsFailedPrecondition(status) || absl::IsUnauthenticated(status);
  reconnect_timer_.Start(refused ? kRefusedDelay : kReconnectDelay);
}

}  // namespace coord::agent
