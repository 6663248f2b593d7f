#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/checks/check_survey.h"
#include "coordinator/checks/check_trial.h"
#include "coordinator/diagnosis/planner.h"

namespace coord {

struct CheckOrder {
  // Whether the tests run as `caller`, and not as the agents.
  bool is_callers() const { return request.launch().has_program(); }
  bool is_own_test() const { return !request.launch().program().arguments().empty(); }
  // Complete, for tests on `backend`.
  v1::Sweep SweepFor(v1::ProbeBackend backend) const;

  v1::CheckRequest request;
  std::string caller;
  bool by_admin = false;  // Never a job's check, since a user may have chosen its hosts.
  bool judges_speed = true;
  uint64_t job = 0;
  const Room::Reservation* own = nullptr;  // With a job: holds its cards, and outlives the check.
};

// One check: it reserves the idle cards, runs the planner's rounds, and reports. Destroying it ends
// the tests.
class CheckRun {
 public:
  // Called on later turns of the loop. Only `done` may destroy the run.
  struct Listener {
    std::function<void(const v1::CheckEvent&)> event;  // Optional.
    std::function<void(absl::StatusOr<v1::CheckReport>)> done;
  };

  CheckRun(const Services& services, CheckOrder order, Listener listener);

 private:
  absl::Status Begin();
  absl::StatusOr<std::vector<Subject>> TakeSurvey(v1::CheckReport& report) const;
  // Of the tests in `batch_`.
  void StartBatch();
  void StartTrials();
  void OnTrialEnd(size_t position, v1::CheckTest test, const Trial::Libraries& libraries);
  Errand::Order OrderFor(const v1::CheckTest& test) const;
  void OnLibrariesLoaded();
  void OnRoundEnd();
  void NextRound();
  void AddLateFindings();
  void Finish(absl::StatusOr<v1::CheckReport> report);
  void Tell(const std::string& progress) const;

  const Services& services_;
  const CheckOrder order_;
  const Listener listener_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  v1::CheckReport report_;
  std::vector<Subject> subjects_;
  std::map<std::string, v1::ProbeBackend> backends_;  // By node.
  std::map<std::string, v1::CheckReport::Library> libraries_;
  std::optional<Room::Reservation> reservation_;
  std::unique_ptr<diagnosis::Planner> planner_;  // Null while libraries are being loaded.
  std::vector<v1::CheckTest> tests_;
  std::vector<v1::CheckTest> batch_;
  size_t started_ = 0;
  size_t output_kept_ = 0;
  std::map<size_t, Trial> trials_;  // By position in the batch.
  Timer begin_timer_;
};

}  // namespace coord
