#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "coordinator/diagnosis/evidence.h"

namespace coord::diagnosis {

// A card among its host's cards, or a host among hosts.
using Member = uint32_t;
using Members = std::vector<Member>;  // Ascending.

// Tests members two at a time, until each is cleared or has a finding.
//
// A pair that passes *proves* both its members. One that is not proven is blamed only when it has
// failed with two that are, since one failure may be a link's. A failure between two proven members
// is repeated, and both meet others, which tells a bad link from a flaky member.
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

  bool HaveMet(Member a, Member b) const { return Between(a, b) != nullptr; }
  bool IsProven(Member member) const { return members_[member].proof.has_value(); }

  // After a round that was empty. Their units are members: a CARD is any one member, and a GROUP
  // holds those of a league that are neither proven nor blamed.
  std::vector<Finding> Findings() const;

 private:
  // All that two members have done together.
  struct Edge {
    Member Other(Member member) const { return member == a ? b : a; }

    Member a;
    Member b;
    uint32_t speed_class;
    // Its speed is looked into. That of retests is not, or noise would breed retests for ever.
    bool surveyed;
    uint32_t passes = 0;
    uint32_t failures = 0;
    double best = 0;
    std::vector<TestId> tests;
    std::vector<double> bandwidths;
  };

  enum class Standing { kUnproven, kFailing, kProven, kLagging, kFlaky };

  struct Dossier {
    std::vector<uint32_t> edges;
    std::vector<std::pair<uint32_t, bool>> history;  // The edge of each test, and if it passed.
    std::optional<TestId> proof;
    uint32_t league = 0;
    Standing standing = Standing::kUnproven;
    uint32_t open_edges = 0;
  };

  struct Speeds {
    std::vector<double> firsts;  // Members' first bandwidths, which retests cannot skew.
    Members in_every_pair;       // These have no peer to be compared with.
    std::vector<uint32_t> edges;
    double lagging_below = 0;
    std::vector<double> sound;  // The bandwidths of pairs that are under no suspicion.
    // Near their slowest: the noisier they are, the slower one must be to count. 0: too few.
    double baseline = 0;
    uint32_t results_needed = 0;  // To call a member or a link slow.
  };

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

  const Edge* Between(Member a, Member b) const;
  Standing StandingOf(Member member) const { return members_[member].standing; }
  bool IsSound(Member member) const;
  bool IsOpen(const Edge& edge) const;
  bool IsSlow(const Edge& edge) const;
  bool IsSlowLink(const Edge& edge) const;
  std::vector<const Edge*> EdgesOf(Member member,
                                   const std::function<bool(const Edge&)>& wanted) const;
  std::vector<const Edge*> Witnesses(Member member) const;

  void Review();
  void ReviewSpeeds();
  std::vector<Member> FindFlaky(const std::function<bool(size_t open, size_t mixed)>& is_flaky,
                                std::vector<bool>& is_explained) const;

  void Take(Member a, Member b, Round& round) const;
  bool Match(Member member, const std::set<Member>& pool, const Cost& cost, Round& round) const;
  void MatchLeague(uint32_t league, Round& round);
  void SeekProof(Member member, Round& round) const;
  void RepeatEdges(Member member, Round& round) const;
  void FollowUp(Member member, Round& round) const;
  void SeekSpeed(Member member, bool has_fast_partners, Round& round) const;
  void AddControls(Round& round) const;

  Finding Blame(Members members, v1::Verdict verdict, const std::vector<const Edge*>& edges) const;
  double SpeedOf(const Edge& edge) const;  // As in Finding; 0 if there is no telling.
  void AddSlowFindings(const Members& league, std::vector<Finding>& findings) const;

  const std::vector<Members> leagues_;
  const Classify classify_;
  const bool full_;
  const double slow_share_;
  std::vector<Dossier> members_;
  std::vector<Edge> edges_;
  std::map<SpeedClass, uint32_t> class_numbers_;
  std::vector<Speeds> speeds_;
  std::vector<std::vector<Pair>> uncovered_;  // By league.
  int rounds_left_;
  bool has_news_ = true;
};

}  // namespace coord::diagnosis
