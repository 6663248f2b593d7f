#include "agent/health/conditions.h"

#include <algorithm>

#include "common/health/ascend.h"

namespace coord::health {
namespace {

using namespace std::chrono_literals;

// Counters in the evidence move all the time, and each change would be sent to the coordinator.
constexpr auto kEvidenceLife = 5min;
// Longer than a reset of a card takes.
constexpr auto kLongestSilence = 5min;
constexpr auto kHistory = 24h;
constexpr uint32_t kManyTimes = 5;

struct Debounce {
  Clock::duration counts_after{};  // Until then, a fault is a warning.
  Clock::duration clears_after{};
};

Debounce DebounceOf(const std::string& code) {
  if (code == kLinkDown || code == kUnreachable) return {20s, 60s};  // As Huawei's device plugin.
  if (code.starts_with("throttle-")) return {0s, 5min};  // A hot card goes in and out of it.
  return {};
}

}  // namespace

void Conditions::See(Condition& condition, const v1::HealthProblem& seen, Moment now) {
  v1::HealthProblem& problem = condition.problem;
  const bool begins = !std::exchange(condition.holds, true);
  if (begins) condition.began = now.steady;
  if (!begins && problem.severity() == seen.severity() && problem.summary() == seen.summary() &&
      now.steady < condition.worded + kEvidenceLife) {
    return;
  }
  const uint32_t count = problem.count() + (begins ? 1 : 0);
  const int64_t first_seen_ns = begins ? now.wall_ns : problem.first_seen_ns();
  problem = seen;
  problem.set_count(count);
  problem.set_first_seen_ns(first_seen_ns);
  condition.worded = now.steady;
}

bool Conditions::HasCome(Clock::time_point time, Moment now) {
  if (time > now.steady) next_change_ = std::min(next_change_, time);
  return time <= now.steady;
}

HealthProblems Conditions::Update(const HealthProblems& seen, bool some_card_answers, Moment now) {
  next_change_ = Clock::time_point::max();
  for (auto& [key, condition] : conditions_) {
    if (!condition.gone_since) condition.gone_since = now;
  }
  for (const v1::HealthProblem& one : seen) {
    const int64_t index = one.has_card() ? int64_t{one.card().index()} : -1;
    Condition& condition = conditions_[{index, one.card().uuid(), one.code()}];
    condition.gone_since.reset();
    See(condition, one, now);
  }
  std::erase_if(conditions_, [&](const auto& entry) {
    const std::optional<Moment>& gone = entry.second.gone_since;
    return gone && HasCome(gone->steady + kHistory, now);
  });

  HealthProblems problems;
  for (auto& [key, condition] : conditions_) {
    v1::HealthProblem& problem = problems.emplace_back(condition.problem);
    const Debounce debounce = DebounceOf(problem.code());
    const Clock::time_point counts_at = condition.began + debounce.counts_after;
    if (const std::optional<Moment>& gone = condition.gone_since;
        gone && (gone->steady < counts_at || HasCome(gone->steady + debounce.clears_after, now))) {
      condition.holds = false;
      problem.set_last_seen_ns(gone->wall_ns);
      problem.set_summary("over now: " + problem.summary());
      const bool often = problem.count() >= kManyTimes && problem.severity() > v1::SEVERITY_NOTICE;
      problem.set_severity(often ? v1::SEVERITY_WARNING : v1::SEVERITY_NOTICE);
      if (!often) problem.set_advice("nothing, unless it comes back");
    } else if (IsFault(problem) && !HasCome(counts_at, now)) {
      problem.set_severity(v1::SEVERITY_WARNING);
    } else if (problem.code() == kDriverFault && some_card_answers &&
               HasCome(condition.began + kLongestSilence, now)) {
      problem.set_code("unresponsive");
    }
  }
  return problems;
}

}  // namespace coord::health
