#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "agent/node/hardware_view.h"
#include "agent/node/port_pool.h"
#include "agent/node/task_table.h"
#include "common/loop/event_loop.h"
#include "common/rpc/agent_methods.h"

namespace coord::agent {

struct AgentOptions {
  std::string version;
  std::string interface;       // A name or a CIDR block; empty to follow the route.
  std::string work_directory;  // Absolute. Holds the tasks' scratch directories.
  std::map<std::string, std::string> labels;
  TaskOptions tasks;
  Callback cards_released;  // Optional: a good moment to look at the cards again.
  std::function<void(v1::Topology&)> mark_holders;  // Optional: adds who else holds cards.
};

// Keeps one control stream open to the coordinator, for as long as it exists.
class Agent {
 public:
  Agent(EventLoop& loop, rpc::Channel& coordinator, AgentOptions options);

  // The node takes no jobs until this has been called. No card was sampled before `sampled_since`.
  void SetTopology(v1::Topology topology, std::chrono::steady_clock::time_point sampled_since);

  // Gives the ranks TERM and their grace period.
  void StopTasks() { tasks_.StopAll(); }
  // The same, and leaves new tasks to the next agent.
  void Leave();
  size_t running_tasks() const { return tasks_.running(); }

  // As the coordinator is told it.
  std::optional<v1::Topology> Topology() const;
  void SendTopology();

  // Why the node takes no jobs, if it does not.
  absl::Status Readiness() const;

  // Not OK once the agent has given up, because trying again cannot help.
  const absl::Status& fatal_error() const { return fatal_error_; }

 private:
  void Connect();
  void SayHello(const std::string& coordinator_address);
  void OnMessage(v1::CoordinatorMessage message);
  void OnTaskStatus(const v1::TaskStatus& status);
  void OnClosed(const absl::Status& status);
  void Send(v1::AgentMessage message);

  rpc::Channel& coordinator_;
  const AgentOptions options_;
  const uint64_t incarnation_;
  rpc::Stream<v1::CoordinatorMessage, v1::AgentMessage> control_;
  bool said_hello_ = false;
  bool welcomed_ = false;
  std::optional<v1::RoundTrip> round_trip_;  // Waits for a message to ride on.
  bool leaving_ = false;
  bool ports_are_awaited_ = false;
  std::string last_complaint_;
  absl::Status fatal_error_;
  HardwareView hardware_;
  PortPool ports_;
  TaskTable tasks_;
  Timer reconnect_timer_;
  Timer heartbeat_timer_;
};

}  // namespace coord::agent
