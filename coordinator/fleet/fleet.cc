#include "coordinator/fleet/fleet.h"

#include <algorithm>

#include "common/job/conventions.h"
#include "common/log/log.h"
#include "common/os/clock.h"
#include "common/rpc/router.h"
#include "common/text/display.h"

namespace coord {
namespace {

// Silence is counted in ticks of our own, not read off a clock, so that a coordinator that was
// itself suspended does not wake to find every node lost.
constexpr int kTicksPerTimeout = 6;
// A node sends a heartbeat each tick. In a large cluster it may take two, to keep to this rate.
constexpr int kHeartbeatsPerSecond = 500;
// While a crowd of nodes arrives, others may be queueing behind it, and their silence says nothing.
// After a restart, all are in mid-handshake long before any gets through, so the crowd is taken to
// last for this long for each.
constexpr absl::Duration kTimeToLetIn = absl::Milliseconds(3);
constexpr int kCrowd = 32;
constexpr int kMostExcusedTicks = 10 * kTicksPerTimeout;
constexpr size_t kMostReservedPorts = 2 * kMaxRanksPerNode;

}  // namespace

void Fleet::Member::Send(const v1::CoordinatorMessage& message) {
  if (control) control.Send(message);
}

int64_t Fleet::Member::clock_offset_ns() const { return clock.Offset(ReadClocks()).ns; }

Fleet::Fleet(EventLoop& loop, absl::Duration node_timeout, Observer observer)
    : heartbeat_interval_(node_timeout / kTicksPerTimeout),
      observer_(std::move(observer)),
      tick_timer_(loop, [this] { Tick(); }) {
  tick_timer_.Start(heartbeat_interval_);
}

Fleet::Member& Fleet::Add(const std::string& name, const std::string& key_fingerprint) {
  Member& member = members_[name];
  by_name_[name] = &member;
  ++arrivals_;
  member.node.set_name(name);
  member.node.set_state(v1::NODE_STATE_DISCONNECTED);
  member.key_fingerprint = key_fingerprint;
  return member;
}

void Fleet::Remove(const std::string& name) {
  by_name_.erase(name);
  members_.erase(name);
}

Fleet::Member* Fleet::Find(absl::string_view name) {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

absl::StatusOr<Fleet::Member*> Fleet::Get(absl::string_view name) {
  if (Member* member = Find(name)) return member;
  return absl::NotFoundError(
      absl::StrCat("there is no node named ", Printable(name), "; see coordctl nodes"));
}

absl::Duration Fleet::node_timeout() const { return heartbeat_interval_ * kTicksPerTimeout; }

absl::StatusOr<Fleet::Member*> Fleet::Authenticate(const Identity& caller) {
  Member* member = Find(caller.name);
  if (member != nullptr && member->key_fingerprint == caller.key_fingerprint) return member;
  return absl::PermissionDeniedError(
      absl::StrCat("node ", caller.name,
                   " has been removed from the cluster; to join again, delete node.yaml in its "
                   "state directory"));
}

void Fleet::Accept(const Identity& caller, const v1::AgentMessage& hello, Control control) {
  const absl::StatusOr<Member*> found = Authenticate(caller);
  if (!found.ok()) return control.Finish(found.status());
  if (!hello.has_hello()) return control.Finish(absl::InvalidArgumentError("expected a Hello"));
  const absl::Status matched = rpc::CheckProtocol("coord-agent", hello.hello().protocol());
  if (!matched.ok()) return control.Finish(matched);
  Member& member = **found;
  if (member.control && member.incarnation != hello.hello().incarnation()) {
    return control.Finish(absl::AlreadyExistsError(absl::StrCat(
        "another agent is connected as ", caller.name, "; was its state directory copied?")));
  }
  LogInfo("node ", member.name(), " has connected from ",
          hello.hello().info().preferred().address());
  ++arrivals_;
  member.control = std::move(control);
  member.control.Listen({.message = std::bind_front(&Fleet::OnMessage, this, std::ref(member)),
                         .closed =
                             [this, &member](const absl::Status&) {
                               LogWarning("node ", member.name(), " has disconnected");
                               member.control = {};
                               member.node.set_state(v1::NODE_STATE_DISCONNECTED);
                               observer_.disconnected(member);
                             },
                         .drained = [this, &member] { observer_.drained(member); }});
  if (member.incarnation != hello.hello().incarnation()) member.clock = {};
  member.incarnation = hello.hello().incarnation();
  member.reserved_ports.clear();
  member.stray_cards.clear();
  member.node.set_state(v1::NODE_STATE_DISCOVERING);
  *member.node.mutable_info() = hello.hello().info();
  OnMessage(member, hello);
  observer_.connected(member);
}

void Fleet::OnMessage(Member& member, v1::AgentMessage message) {
  member.silent_ticks = member.excused_ticks = 0;
  member.clock.Observe(message, UptimeNanos());
  for (const uint32_t port : message.reserved_ports()) {
    if (member.reserved_ports.size() < kMostReservedPorts) member.reserved_ports.push_back(port);
  }
  if (message.has_hello() || message.has_heartbeat()) SendAssignments(member, message);
  if (message.has_topology()) {
    member.topology = std::move(*message.mutable_topology());
    member.topology.set_name(member.name());
    member.node.set_state(v1::NODE_STATE_READY);
    observer_.described(member);
  }
  if (message.has_topology() || !message.reserved_ports().empty()) observer_.room_changed();
  if (message.has_task()) observer_.task_status(member, std::move(*message.mutable_task()));
}

void Fleet::SendAssignments(Member& member, const v1::AgentMessage& question) const {
  v1::CoordinatorMessage message;
  v1::Assignments& assignments = *message.mutable_assignments();
  assignments.set_heartbeat_interval_ns(
      absl::ToInt64Nanoseconds(std::clamp(absl::Seconds(members_.size()) / kHeartbeatsPerSecond,
                                          heartbeat_interval_, 2 * heartbeat_interval_)));
  for (const auto& [run_id, seat] : member.seats) assignments.add_run_ids(run_id);
  assignments.mutable_round_trip()->set_asked_ns(question.sent_uptime_ns());
  assignments.mutable_round_trip()->set_answered_ns(UptimeNanos());
  member.Send(message);
}

void Fleet::Tick() {
  tick_timer_.Start(heartbeat_interval_);
  const bool crowded = arrivals_ >= kCrowd;
  arrivals_ -= static_cast<int>(
      std::min<int64_t>(arrivals_, std::max<int64_t>(heartbeat_interval_ / kTimeToLetIn, kCrowd)));
  std::vector<Member*> lost;
  for (auto& [name, member] : members_) {
    if (member.node.state() == v1::NODE_STATE_LOST) continue;
    if (crowded && !member.control && ++member.excused_ticks <= kMostExcusedTicks) continue;
    if (++member.silent_ticks <= kTicksPerTimeout) continue;
    LogWarning("node ", name, " is lost: it has been silent for longer than the node timeout");
    member.control = {};
    member.node.set_state(v1::NODE_STATE_LOST);
    lost.push_back(&member);
  }
  if (!lost.empty()) observer_.lost(lost);
}

}  // namespace coord
