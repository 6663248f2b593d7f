#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/contracts/task_builder.h"
#include "coordinator/fleet/fleet.h"
#include "coordinator/fleet/pacer.h"
#include "coordinator/job/job_machine.h"
#include "coordinator/run/fence_hub.h"

namespace coord {

// One attempt of a job, or an errand, on its nodes. It feeds events to the state machine, and sends
// the orders that follow. What still runs when it is destroyed is killed.
class Run {
 public:
  struct Observer {
    std::function<void(int node_index)> task_changed;
    // The job's state or its stop order has changed. This may destroy the run.
    Callback changed;
  };

  struct Ages {
    absl::Duration job;
    absl::Duration run;  // Not 0 only after a restart of coordd.
  };

  // Begins to send each node its order. Without a `builder`, a task that has yet to start fails.
  Run(EventLoop& loop, Fleet& fleet, v1::Job job, std::optional<TaskBuilder> builder, Ages ages,
      Observer observer);
  Run(const Run&) = delete;
  ~Run();

  const v1::Job& job() const { return machine_.job(); }
  std::shared_ptr<const v1::LaunchRequest> request() const {
    return builder_ ? builder_->request() : nullptr;
  }

  void Stop(const std::string& reason, bool kill, bool force);
  void JoinFences(int node_index, rpc::FenceStream stream);

  // These tell the runs that have a seat on `member`.
  static void OnNodeConnected(Fleet::Member& member);
  static void OnNodeDrained(Fleet::Member& member);
  static void OnNodeLost(Fleet::Member& member);
  // Returns false if the task is no run's.
  static bool OnTaskStatus(Fleet::Member& member, v1::TaskStatus status);

 private:
  // The run may be gone afterwards.
  void Apply(const std::function<void()>& event);
  void SetSilent(int node_index, bool silent);
  // Says what its task should be doing by now, and returns the bytes that this took.
  size_t SendOrder(int node_index);

  EventLoop& loop_;
  Fleet& fleet_;
  const JobMachine::Instant ordered_;
  JobMachine machine_;
  const std::optional<TaskBuilder> builder_;
  const Observer observer_;
  // For each node, whether it has yet to hear which of its ports are taken. It replaces only those
  // that it hears of, so the others must be given back.
  std::vector<bool> holds_ports_;
  Pacer orders_;  // By node index.
  std::optional<FenceHub> fences_;
  Timer timer_;
};

}  // namespace coord
