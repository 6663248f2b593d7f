#pragma once

#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "coordinator/diagnosis/layout.h"

namespace coord::diagnosis {

// Tests a host's cards one by one with those of other hosts. That settles which card is to blame
// when its own host has too few witnesses, or when the host fails with other hosts as a whole.
//
// A failure counts against a card only if some other pair of the same two hosts has passed, since
// the path between them might be at fault.
class Crossing {
 public:
  struct Party {
    Group doubted;
    Group sound;
    bool is_reachable = false;  // It has passed with another host.
    bool takes_guests = true;
  };
  // All that one doubted card did abroad.
  struct Answer {
    bool passed = false;
    std::set<Unit> witnesses;  // The sound cards whose failures with it count.
    std::vector<TestId> tests;
  };

  // One party for each host, or none if nothing is in doubt.
  Crossing(const Layout& layout, std::vector<Party> parties);

  std::vector<Group> NextRound();
  void Record(TestId first, std::span<const Result> results);

  Answer AnswerFor(Unit doubted) const;
  // Whether all its doubted cards fail with several hosts that others reach, and none passes.
  bool IsCutOff(uint32_t host) const;

 private:
  using Meeting = std::pair<Unit, Unit>;  // The guest comes first.

  std::pair<uint32_t, uint32_t> PathOf(Unit a, Unit b) const;
  bool IsSound(Unit unit) const { return !doubted_.contains(unit); }
  bool IsOpen(Unit unit) const { return !IsSound(unit) && AnswerFor(unit).witnesses.size() < 2; }
  // Pairs that have yet to meet.
  std::vector<Meeting> PlanVisit(uint32_t home, uint32_t host) const;

  const Layout& layout_;
  std::vector<Party> parties_;
  std::set<Unit> doubted_;  // Until they pass.
  std::map<Unit, std::map<Unit, TestId>> met_;
  std::map<std::pair<uint32_t, uint32_t>, TestId> proven_paths_;
  std::map<uint32_t, std::multiset<uint32_t>> visits_;
  std::vector<Meeting> planned_;
  int rounds_ = 0;
};

}  // namespace coord::diagnosis
