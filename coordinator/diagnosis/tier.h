#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "coordinator/diagnosis/pairing.h"

namespace coord::diagnosis {

// The tests among the cards of each host, or those among hosts: first in pairs, and then of all
// that survive, together. If that fails, it is narrowed down to a pair, and the pairs take over
// again.
class Tier {
 public:
  struct Shape {
    size_t size = 0;
    std::vector<Members> leagues;
    std::vector<Members> wholes;  // Those that should work together.
    Pairing::Classify classify;
    // The disjoint, legal groups in which to test the survivors of a whole.
    std::function<std::vector<Members>(const Members&)> split;
    // What a test of some members runs on; empty if they are no legal group.
    std::function<Group(const Members&)> units;
  };

  Tier(Shape shape, const Options& options);

  // None: it is done, and the methods after Record have their answers.
  std::vector<Group> NextRound();
  void Record(TestId first, std::span<const Result> results);

  // As those of Pairing.
  std::vector<Finding> Findings() const;
  bool IsProven(Member member) const { return pairing_.IsProven(member); }
  // The most members of a whole that are known to work together.
  const Members& Core(size_t whole) const { return wholes_[whole].core; }

 private:
  // The test of one group, and the search for why it failed. A bad link lies within the union of
  // two of the group's quarters, and three rounds try all six unions, so it takes O(log n) rounds.
  struct Search {
    enum class State { kUntested, kNarrowing, kPassed, kFoundPair, kFlaky, kInconclusive };
    std::vector<Members> NextRound() const;

    State state = State::kUntested;
    Members suspects;  // The smallest group that has failed.
    int step = 0;      // After the three rounds of unions comes a repeat.
    std::vector<TestId> tests;
  };
  struct Whole {
    std::vector<Members> groups;
    Members core;
    std::map<Members, Search> searches;
  };
  struct Planned {
    Members members;
    Search* search = nullptr;
  };

  void Regroup();
  void PlanGroups(Whole& whole);

  const Shape shape_;
  Pairing pairing_;
  std::vector<Whole> wholes_;
  std::vector<Planned> planned_;
  bool is_regrouped_ = false;
};

}  // namespace coord::diagnosis
