#include "agent/probe/watchdog.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

#include "agent/probe/failure.h"
#include "common/os/file.h"
#include "common/probe/transcript.h"
#include "common/text/display.h"

namespace coord::probe {
namespace {

// A pipe keeps a write whole up to 4096 bytes, and escaping can make one byte four.
constexpr size_t kLongestDetail = 900;
constexpr int kTickMilliseconds = 100;
constexpr absl::Duration kShortestFreeze = absl::Milliseconds(500);

void Write(const v1::ProbeEvent& event) {
  WriteAll(STDOUT_FILENO, FormatEvent(event)).IgnoreError();
}

}  // namespace

absl::Status Watchdog::Start() {
  sigset_t stops;
  sigemptyset(&stops);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&stops, signal);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);
  signals_ = Fd(signalfd(-1, &stops, SFD_CLOEXEC));
  timer_ = Fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!signals_.valid() || !timer_.valid()) return ErrnoError("cannot start the watchdog");
  std::thread(&Watchdog::Watch, this).detach();
  return absl::OkStatus();
}

void Watchdog::Enter(v1::ProbePhase phase, absl::Duration deadline, std::string doing) {
  const std::scoped_lock lock(mutex_);
  phase_ = phase;
  deadline_ = deadline;
  shortest_deadline_ = std::min(shortest_deadline_, deadline);
  doing_ = std::move(doing);
  const itimerspec once{.it_value = absl::ToTimespec(deadline)};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

void Watchdog::Note(std::string doing) {
  const std::scoped_lock lock(mutex_);
  doing_ = std::move(doing);
}

void Watchdog::SawWrongValues(const std::string& detail) {
  const std::scoped_lock lock(mutex_);
  if (wrong_.empty()) wrong_ = absl::StrCat(doing_, ": ", detail);
}

void Watchdog::Emit(const v1::ProbeEvent& event) {
  const std::scoped_lock lock(mutex_);
  Write(event);
}

void Watchdog::Finish(const absl::Status& status) {
  const std::scoped_lock lock(mutex_);
  Exit(OutcomeOf(status), status.message());
}

void Watchdog::Watch() {
  while (true) {
    pollfd watched[] = {{.fd = timer_.get(), .events = POLLIN},
                        {.fd = signals_.get(), .events = POLLIN}};
    poll(watched, std::size(watched), kTickMilliseconds);
    const std::scoped_lock lock(mutex_);
    Tick();
    // There is nothing to read if a new step has begun meanwhile.
    if (uint64_t expiries = 0; read(timer_.get(), &expiries, sizeof expiries) > 0)
      Exit(v1::PROBE_OUTCOME_TIMED_OUT, "no end after " + FormatElapsed(deadline_));
    if (watched[1].revents != 0) Exit(v1::PROBE_OUTCOME_STOPPED, "");
  }
}

void Watchdog::Tick() {
  const auto now = std::chrono::steady_clock::now();
  longest_gap_ = std::max(longest_gap_, absl::FromChrono(now - std::exchange(last_tick_, now)));
}

void Watchdog::Exit(v1::ProbeOutcome outcome, absl::string_view why) {
  std::string detail = absl::StrCat(doing_, doing_.empty() || why.empty() ? "" : ": ", why);
  // A suspended rank is woken to be stopped, and would then look like one of its own victims.
  Tick();
  if (outcome > v1::PROBE_OUTCOME_SILENT &&
      longest_gap_ > std::max(shortest_deadline_ / 2, kShortestFreeze)) {
    outcome = v1::PROBE_OUTCOME_SILENT;
    detail = "it was frozen for " + FormatElapsed(longest_gap_);
  }
  if (!wrong_.empty()) {
    outcome = v1::PROBE_OUTCOME_WRONG_VALUES;
    phase_ = v1::PROBE_PHASE_RUNNING;
    detail = wrong_;
  }
  v1::ProbeEvent event;
  v1::ProbeReport& report = *event.mutable_report();
  report.set_outcome(outcome);
  report.set_phase(phase_);
  const bool passed = outcome == v1::PROBE_OUTCOME_PASSED;
  if (!passed) report.set_detail(Abbreviated(Printable(detail), kLongestDetail));
  Write(event);
  _exit(passed ? 0 : 1);
}

}  // namespace coord::probe
