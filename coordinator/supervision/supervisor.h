#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "coordinator/checks/job_check.h"
#include "coordinator/run/errand.h"

namespace coord {

// Takes one stored job through its states:
//
//   [checking] -> starting, running, lost, stopping -> [diagnosing] -> a final state
//        ^------------------- restarting <--------------------'
//
// Each state is stored before anyone hears of it or anything is done about it, and its work can be
// done again from the start, which is all that a restart of coordd needs.
class Supervisor {
 public:
  // The job's state has changed (node_index -1), or a task's status. A final state is told last of
  // all, and should destroy the supervisor.
  using Observer = std::function<void(const v1::Job&, int node_index)>;

  // `request` is null if it could not be read back.
  Supervisor(const Services& services, v1::Job job,
             std::shared_ptr<const v1::LaunchRequest> request, Observer observer);

  // Does the work of the job's state. A launch has the `builder` already.
  void Proceed(std::optional<TaskBuilder> builder = std::nullopt);

  // Fails if the order could not be stored. It holds all the same.
  absl::Status Stop(const std::string& reason, bool kill, bool force);

  const v1::Job& job() const { return run_ && !IsFinal(run_->job().state()) ? run_->job() : job_; }

 private:
  absl::Duration Age() const;
  absl::Status Save(const v1::Job& job);
  // Moves on to `next` as soon as that can be stored. The supervisor may be gone afterwards.
  void Enter(v1::Job next, std::optional<TaskBuilder> builder = std::nullopt);
  void DropWork();

  void StartRun(std::optional<TaskBuilder> builder);
  void OnRunChanged();
  void EndAttempt(v1::Job ended);
  void Fail(v1::JobState final_state, const std::string& reason, const Inspection* inspection);
  absl::Duration TimeLeft() const;
  void TimeOut();
  void Blame(v1::Job& job, const Inspection* inspection) const;

  void Check(std::function<void(const Inspection&)> done);
  void Diagnose();
  void Notify();
  void Conclude();

  void OnPreflight(const Inspection& inspection);
  void Avoid(const Inspection& inspection);
  void ForgetWhatIsKeptOut();
  absl::StatusOr<v1::Job> PlaceAgain(bool avoid_suspects) const;
  void AwaitRoom(bool needs_plan);
  void SayWaitingFor(absl::string_view what);
  void TryRoom(bool needs_plan);

  const Services& services_;
  v1::Job job_;  // As last stored, but for remarks on what it waits for.
  const std::shared_ptr<const v1::LaunchRequest> request_;
  const Observer observer_;
  const std::chrono::steady_clock::time_point submitted_;
  Inspection suspects_;  // From all of its checks, but only what other jobs may still get.
  std::optional<v1::Job> unsaved_;
  std::shared_ptr<absl::Status> last_save_ = std::make_shared<absl::Status>();

  // The work of its state.
  std::optional<Room::Reservation> reservation_;
  std::optional<Run> run_;
  std::optional<JobCheck> check_;
  std::optional<Errand> notification_;
  std::optional<Room::Waiter> waiter_;
  Timer room_timer_;
  Timer timeout_timer_;
  Timer save_timer_;
};

}  // namespace coord
