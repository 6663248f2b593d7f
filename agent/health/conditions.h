#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "common/health/problem.h"

namespace coord::health {

using Clock = std::chrono::steady_clock;

// Intervals are measured on one clock, and times reported on the other.
struct Moment {
  Clock::time_point steady;
  int64_t wall_ns = 0;
};

// Turns what each sample shows into problems with a history, which change only when there is news.
// It does no I/O and reads no clock.
class Conditions {
 public:
  // `seen` is all that is wrong now. `some_card_answers`: silence is not the whole driver's.
  HealthProblems Update(const HealthProblems& seen, bool some_card_answers, Moment now);

  // When Update would say something else of the same sample.
  Clock::time_point next_change() const { return next_change_; }

 private:
  struct Condition {
    v1::HealthProblem problem;
    Clock::time_point began;
    Clock::time_point worded;  // When `problem` was last taken from a sample.
    std::optional<Moment> gone_since;
    bool holds = false;
  };

  static void See(Condition& condition, const v1::HealthProblem& seen, Moment now);
  bool HasCome(Clock::time_point time, Moment now);

  // By the card's index and UUID, and the code.
  std::map<std::tuple<int64_t, std::string, std::string>, Condition> conditions_;
  Clock::time_point next_change_ = Clock::time_point::max();
};

}  // namespace coord::health
