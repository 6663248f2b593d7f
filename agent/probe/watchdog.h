#pragma once

#include <chrono>
#include <mutex>
#include <string>

#include "absl/time/time.h"
#include "common/os/fd.h"
#include "common/status/status.h"
#include "coord/v1/probe.pb.h"

namespace coord::probe {

// Speaks for the probe, and sees to it that there is exactly one report. A thread of its own ends
// the process when a deadline passes or a signal arrives, wherever a library has got stuck.
class Watchdog {
 public:
  // Before any other thread is started, so that none takes the signals.
  absl::Status Start();

  // Replaces the step and its deadline. `doing` goes in the report if the step is the last.
  void Enter(v1::ProbePhase phase, absl::Duration deadline, std::string doing = "");
  void Note(std::string doing);

  // The first of these is the outcome, however the probe goes on to end.
  void SawWrongValues(const std::string& detail);

  void Emit(const v1::ProbeEvent& event);

  // Runs no exit handlers, since those of a library that has failed may hang.
  [[noreturn]] void Finish(const absl::Status& status);

 private:
  void Watch();
  // These two are called with `mutex_` held.
  void Tick();
  [[noreturn]] void Exit(v1::ProbeOutcome outcome, absl::string_view why);

  Fd timer_;
  Fd signals_;
  std::mutex mutex_;
  v1::ProbePhase phase_ = v1::PROBE_PHASE_UNSPECIFIED;
  absl::Duration deadline_;
  // Later ones grow with this rank's own timings, so its peers may have given up well before them.
  absl::Duration shortest_deadline_ = absl::InfiniteDuration();
  std::string doing_;
  std::string wrong_;
  std::chrono::steady_clock::time_point last_tick_ = std::chrono::steady_clock::now();
  absl::Duration longest_gap_;  // Between ticks: for so long, the whole process stood still.
};

}  // namespace coord::probe
