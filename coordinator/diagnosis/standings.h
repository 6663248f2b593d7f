// What tests of pairs have shown of their members.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "coordinator/diagnosis/evidence.h"

namespace coord::diagnosis {

// A card among its host's cards, or a host among hosts.
using Member = uint32_t;
using Members = std::vector<Member>;  // Ascending.

inline constexpr uint32_t kLinkFailures = 3;  // To call a link bad.
inline constexpr size_t kLeastControls = 4;   // Sound results, to call anything slow.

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

// A pair that passes *proves* both its members. One that is not proven is blamed only when it has
// failed with two that are, since one failure may be a link's.
class Standings {
 public:
  Standings(size_t size, double slow_share) : slow_share_(slow_share), members_(size) {}

  // Whether the edge is `surveyed` counts only when the two first meet.
  void Record(Member a, Member b, const SpeedClass& speed_class, bool surveyed, TestId test,
              const Result& result);
  // Works out the standings from all that has been recorded.
  void Review();
  // As of the last review. Their units are members: a CARD is any one member, and a GROUP holds
  // those of a league that are neither proven nor blamed.
  std::vector<Finding> Findings(const std::vector<Members>& leagues) const;

  const Dossier& operator[](Member member) const { return members_[member]; }
  size_t size() const { return members_.size(); }
  const std::vector<Edge>& edges() const { return edges_; }
  const Speeds& speeds(uint32_t class_number) const { return speeds_[class_number]; }
  std::optional<uint32_t> NumberOf(const SpeedClass& speed_class) const;

  const Edge* Between(Member a, Member b) const;
  bool IsProven(Member member) const { return members_[member].proof.has_value(); }
  bool IsSound(Member member) const;
  bool IsOpen(const Edge& edge) const;
  bool IsSlow(const Edge& edge) const;
  bool IsSlowLink(const Edge& edge) const;

 private:
  Standing StandingOf(Member member) const { return members_[member].standing; }
  std::vector<const Edge*> EdgesOf(Member member,
                                   const std::function<bool(const Edge&)>& wanted) const;
  std::vector<const Edge*> Witnesses(Member member) const;

  void ReviewSpeeds();
  std::vector<Member> FindFlaky(const std::function<bool(size_t open, size_t mixed)>& is_flaky,
                                std::vector<bool>& is_explained) const;

  Finding Blame(Members members, v1::Verdict verdict, const std::vector<const Edge*>& edges) const;
  double SpeedOf(const Edge& edge) const;  // As in Finding; 0 if there is no telling.
  void AddSlowFindings(const Members& league, std::vector<Finding>& findings) const;

  const double slow_share_;
  std::vector<Dossier> members_;
  std::vector<Edge> edges_;
  std::map<SpeedClass, uint32_t> class_numbers_;
  std::vector<Speeds> speeds_;
};

}  // namespace coord::diagnosis
