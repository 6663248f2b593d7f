// What the parts of the planner speak of.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "coord/v1/check.pb.h"

namespace coord::diagnosis {

// What one rank tests: a card, or a host without any. Units are numbered through the hosts.
using Unit = uint32_t;
using Group = std::vector<Unit>;  // Ascending.
using TestId = uint32_t;          // From 0, in the order of planning.

// Pairs for which this is the same should be equally fast.
using SpeedClass = std::array<uint32_t, 5>;

struct Result {
  bool passed() const { return outcome == v1::TEST_OUTCOME_PASSED; }

  v1::TestOutcome outcome = v1::TEST_OUTCOME_UNSPECIFIED;
  double bandwidth = 0;  // 0: not measured.
};

struct Finding {
  v1::FindingKind kind = v1::FINDING_KIND_UNSPECIFIED;
  // Until the planner concludes, UNSPECIFIED stands for the way in which its tests failed.
  v1::Verdict verdict = v1::VERDICT_UNSPECIFIED;
  Group units;
  std::vector<TestId> tests;
  double speed = 0;  // If it is slow: its best bandwidth, as a share of its peers'.
};

struct Options {
  v1::CheckLevel level = v1::CHECK_LEVEL_STANDARD;
  // What is slow has less than this share of its peers' bandwidth. 0: speed is not judged.
  double slow_share = 0.7;
  // The hosts' cards are those of a job, and so may be used together just as they are.
  bool is_one_job = false;
};

}  // namespace coord::diagnosis
