#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "coord/v1/agent_service.pb.h"
#include "coord/v1/job.pb.h"
#include "coordinator/job/mpi_progress.h"

namespace coord {

bool IsFinal(v1::JobState state);

// As callers may see it. Until a job has ended, its exit code is that of a failed attempt, and
// would read as its end.
v1::Job Reported(v1::Job job);

// The same, without the parts that grow with the size of the job.
v1::Job Summary(const v1::Job& job);

std::string TimeoutReason(const v1::JobSpec& spec);

// One attempt's life. It does no I/O and reads no clock: events go in, and the caller compares
// state() and goal() before and after to learn what to save and whom to tell. Every event may be
// repeated. Nodes are numbered as in the plan.
class JobMachine {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  // `job` is new, or as it was saved `age` after it was submitted.
  JobMachine(v1::Job job, Instant now, absl::Duration age);

  void OnTaskStatus(int node, v1::TaskStatus status, Instant now);
  // Silent means for longer than the node timeout. If some nodes are and others are not, a job that
  // can restart gives up on them once that has lasted for `patience`.
  void SetSilent(int node, bool silent, Instant now, absl::Duration patience);
  // `force` ends the job without waiting for its nodes.
  void Stop(const std::string& reason, bool kill, bool force);
  // To be called at deadline().
  void OnTime(Instant now);

  std::optional<Instant> deadline() const;
  v1::TaskOrder::Goal goal() const;
  v1::JobState state() const { return job_.state(); }
  const v1::Job& job() const { return job_; }

 private:
  void BeginStopping(v1::JobState final_state, const std::string& reason);
  bool IsWorking(int node) const;
  void MarkSilent(int node, bool silent);
  bool IsSplit() const;  // Some nodes are silent, but not all.
  bool IsStalled() const;
  void Settle();
  void Finish();

  v1::Job job_;
  std::vector<bool> silent_;  // Only ever true for a task that has not ended.
  int silent_count_ = 0;
  int unstarted_count_ = 0;
  int unended_count_ = 0;
  bool has_services_ = false;
  int working_count_ = 0;  // Tasks in which more than services is left to run.
  int quiet_count_ = 0;    // Tasks that are quiet, and neither silent nor ended.
  MpiProgress mpi_;
  std::optional<Instant> timeout_at_;
  // Set while the only failures so far blame a peer, which has until then to show itself.
  std::optional<Instant> culprit_due_at_;
  std::optional<Instant> silence_due_at_;
  bool silence_has_lasted_ = false;
  // The end of a task is a sign of life, as its output was.
  std::optional<Instant> no_stall_before_;
};

}  // namespace coord
