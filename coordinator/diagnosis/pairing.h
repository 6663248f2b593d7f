#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "coordinator/diagnosis/standings.h"

namespace coord::diagnosis {

// Chooses who is tested with whom, until each member is cleared or has a finding. A failure between
// two proven members is repeated, and both meet others, which tells a bad link from a flaky member.
class Pairing {
 public:
  using Pair = std::pair<Member, Member>;
  // Nothing, if the two cannot be tested together.
  using Classify = std::function<std::optional<SpeedClass>(Member, Member)>;

  // Members, which are numbered from 0, meet only those of their own league.
  Pairing(size_t size, std::vector<Members> leagues, Classify classify, const Options& options);

  // Disjoint pairs. None: the results so far raise no question that a pair could answer.
  std::vector<Pair> NextRound();
  void Record(Pair pair, TestId test, const Result& result);

  bool HaveMet(Member a, Member b) const { return standings_.Between(a, b) != nullptr; }
  bool IsProven(Member member) const { return standings_.IsProven(member); }

  // After a round that was empty.
  std::vector<Finding> Findings() const { return standings_.Findings(leagues_); }

 private:
  // The pairs of one round, as they are chosen.
  struct Round {
    std::vector<Pair> pairs;
    std::vector<bool> taken;
    // Who is free in the league that is being matched.
    std::set<Member> proven;
    std::set<Member> lagging;
    std::set<Member> unproven;
    std::map<uint32_t, uint32_t> controls;  // By speed class, a league that needs them.
  };
  // What it is worth to avoid a partner, given what the two have done. Nothing: it will not do.
  using Cost = std::function<std::optional<int>(Member, const Edge*)>;

  Standing StandingOf(Member member) const { return standings_[member].standing; }
  std::optional<uint32_t> ClassNumberOf(Member a, Member b) const;

  void Take(Member a, Member b, Round& round) const;
  bool Match(Member member, const std::set<Member>& pool, const Cost& cost, Round& round) const;
  void MatchLeague(uint32_t league, Round& round);
  void SeekProof(Member member, Round& round) const;
  void RepeatEdges(Member member, Round& round) const;
  void FollowUp(Member member, Round& round) const;
  void SeekSpeed(Member member, bool has_fast_partners, Round& round) const;
  void AddControls(Round& round) const;

  const std::vector<Members> leagues_;
  const Classify classify_;
  const bool full_;
  Standings standings_;
  std::vector<uint32_t> league_of_;           // By member.
  std::vector<std::vector<Pair>> uncovered_;  // By league.
  int rounds_left_;
  bool has_news_ = true;
};

}  // namespace coord::diagnosis
