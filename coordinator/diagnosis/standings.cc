#include "coordinator/diagnosis/standings.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <tuple>

namespace coord::diagnosis {
namespace {

// Noise only ever slows a test down, so one fast result clears, and it takes many to convict.
constexpr uint32_t kSlowResults = 5;
constexpr uint32_t kSlowResultsInNoise = 10;
constexpr double kQuietSpread = 1.5;

double Quantile(std::vector<double>& values, double share) {
  const auto found =
      values.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(values.size()));
  std::ranges::nth_element(values, found);
  return *found;
}

bool IsNoisy(const std::vector<double>& bandwidths) {
  return !bandwidths.empty() &&
         std::ranges::max(bandwidths) > kQuietSpread * std::ranges::min(bandwidths);
}

}  // namespace

void Standings::Record(Member a, Member b, const SpeedClass& speed_class, bool surveyed,
                       TestId test, const Result& result) {
  const Edge* known = Between(a, b);
  const uint32_t number = known == nullptr ? edges_.size() : known - edges_.data();
  if (known == nullptr) {
    const uint32_t class_number =
        class_numbers_.try_emplace(speed_class, speeds_.size()).first->second;
    speeds_.resize(class_numbers_.size());
    edges_.push_back({a, b, class_number, surveyed});
    for (const Member member : {a, b}) members_[member].edges.push_back(number);
  }
  Edge& edge = edges_[number];
  edge.tests.push_back(test);
  ++(result.passed() ? edge.passes : edge.failures);
  for (const Member member : {a, b}) {
    members_[member].history.emplace_back(number, result.passed());
    if (result.passed() && !IsProven(member)) members_[member].proof = test;
  }
  if (!result.passed() || result.bandwidth <= 0) return;

  Speeds& speeds = speeds_[edge.speed_class];
  const auto is_new = [&](Member member) {
    return std::ranges::none_of(members_[member].edges, [&](uint32_t other) {
      return edges_[other].speed_class == edge.speed_class && edges_[other].best > 0;
    });
  };
  if (speeds.firsts.empty()) speeds.in_every_pair = {a, b};
  std::erase_if(speeds.in_every_pair, [&](Member m) { return m != edge.a && m != edge.b; });
  if (is_new(a) || is_new(b) || speeds.firsts.size() < 3) speeds.firsts.push_back(result.bandwidth);
  if (edge.best == 0) speeds.edges.push_back(number);
  edge.best = std::max(edge.best, result.bandwidth);
  edge.bandwidths.push_back(result.bandwidth);
}

std::optional<uint32_t> Standings::NumberOf(const SpeedClass& speed_class) const {
  const auto known = class_numbers_.find(speed_class);
  return known == class_numbers_.end() ? std::nullopt : std::optional(known->second);
}

const Edge* Standings::Between(Member a, Member b) const {
  for (const uint32_t number : members_[a].edges) {
    if (edges_[number].Other(a) == b) return &edges_[number];
  }
  return nullptr;
}

bool Standings::IsSound(Member member) const {
  return StandingOf(member) == Standing::kProven || StandingOf(member) == Standing::kLagging;
}

// It has a failure that neither of its members explains.
bool Standings::IsOpen(const Edge& edge) const {
  return edge.failures > 0 && IsSound(edge.a) && IsSound(edge.b);
}

bool Standings::IsSlow(const Edge& edge) const {
  return edge.best > 0 && edge.best < speeds_[edge.speed_class].lagging_below;
}

bool Standings::IsSlowLink(const Edge& edge) const {
  return edge.surveyed && IsSlow(edge) && edge.failures == 0 &&
         StandingOf(edge.a) == Standing::kProven && StandingOf(edge.b) == Standing::kProven;
}

std::vector<const Edge*> Standings::EdgesOf(Member member,
                                            const std::function<bool(const Edge&)>& wanted) const {
  std::vector<const Edge*> edges;
  for (const uint32_t number : members_[member].edges) {
    if (wanted(edges_[number])) edges.push_back(&edges_[number]);
  }
  return edges;
}

// Of a member that is not proven: its edges to those that are.
std::vector<const Edge*> Standings::Witnesses(Member member) const {
  return EdgesOf(member, [&](const Edge& edge) { return IsSound(edge.Other(member)); });
}

void Standings::Review() {
  for (Dossier& member : members_) {
    member.standing = member.proof ? Standing::kProven : Standing::kUnproven;
    member.open_edges = 0;
  }
  // Beyond doubt already. With two open edges, it could still be caught between two flaky others.
  std::vector<bool> is_explained(edges_.size());
  for (const Member member :
       FindFlaky([](size_t open, size_t mixed) { return open >= 3 && mixed >= 1; }, is_explained)) {
    members_[member].standing = Standing::kFlaky;
  }
  for (const Edge& edge : edges_) {
    if (!IsOpen(edge)) continue;
    ++members_[edge.a].open_edges;
    ++members_[edge.b].open_edges;
  }
  for (Member member = 0; member < members_.size(); ++member) {
    if (IsProven(member)) continue;
    // A witness with failures of its own counts half.
    int weight = 0;
    for (const Edge* edge : Witnesses(member))
      weight += members_[edge->Other(member)].open_edges == 0 ? 2 : 1;
    if (weight >= 4) members_[member].standing = Standing::kFailing;
  }
  if (slow_share_ > 0) ReviewSpeeds();
}

void Standings::ReviewSpeeds() {
  for (Speeds& speeds : speeds_) {
    if (speeds.firsts.empty()) continue;
    // Near the top, as each slow member drags a partner down with it.
    speeds.lagging_below = slow_share_ * Quantile(speeds.firsts, 0.9);
    speeds.sound.clear();
  }
  for (Member member = 0; member < members_.size(); ++member) {
    if (StandingOf(member) != Standing::kProven) continue;
    bool was_slow = false;
    bool was_fast = false;
    for (const uint32_t number : members_[member].edges) {
      const Edge& edge = edges_[number];
      was_slow = was_slow || IsSlow(edge);
      was_fast =
          was_fast || (edge.best > 0 && !IsSlow(edge) &&
                       std::ranges::count(speeds_[edge.speed_class].in_every_pair, member) == 0);
    }
    if (was_slow && !was_fast) members_[member].standing = Standing::kLagging;
  }
  std::vector<std::vector<double>> suspect(speeds_.size());
  for (const Edge& edge : edges_) {
    const bool is_sound = StandingOf(edge.a) == Standing::kProven &&
                          StandingOf(edge.b) == Standing::kProven && !IsSlowLink(edge);
    std::ranges::copy(edge.bandwidths, std::back_inserter(is_sound ? speeds_[edge.speed_class].sound
                                                                   : suspect[edge.speed_class]));
  }
  for (size_t i = 0; i < speeds_.size(); ++i) {
    Speeds& speeds = speeds_[i];
    speeds.baseline = speeds.sound.size() < kLeastControls ? 0 : Quantile(speeds.sound, 0.2);
    speeds.results_needed =
        IsNoisy(speeds.sound) || IsNoisy(suspect[i]) ? kSlowResultsInNoise : kSlowResults;
  }
}

// The members that explain the open edges, those that explain the most first. An edge is mixed if
// it has both passed and failed.
std::vector<Member> Standings::FindFlaky(const std::function<bool(size_t, size_t)>& is_flaky,
                                         std::vector<bool>& is_explained) const {
  const auto count = [&](Member member) {
    std::pair<size_t, size_t> open_and_mixed;
    for (const uint32_t number : members_[member].edges) {
      if (is_explained[number] || !IsOpen(edges_[number])) continue;
      ++open_and_mixed.first;
      open_and_mixed.second += edges_[number].passes > 0 ? 1 : 0;
    }
    return open_and_mixed;
  };
  std::vector<std::pair<std::pair<size_t, size_t>, Member>> candidates;
  for (Member member = 0; member < members_.size(); ++member) {
    if (const auto counts = count(member); counts.first > 1)
      candidates.emplace_back(counts, member);
  }
  std::ranges::sort(candidates, std::greater());
  std::vector<Member> flaky;
  for (const auto& [counts, member] : candidates) {
    if (!std::apply(is_flaky, count(member))) continue;
    flaky.push_back(member);
    for (const uint32_t number : members_[member].edges) is_explained[number] = true;
  }
  return flaky;
}

// Its tests are those of `edges`, and those that prove their ends.
Finding Standings::Blame(Members members, v1::Verdict verdict,
                         const std::vector<const Edge*>& edges) const {
  std::ranges::sort(members);
  Finding finding{.kind = members.size() == 1 ? v1::FINDING_KIND_CARD : v1::FINDING_KIND_LINK,
                  .verdict = verdict,
                  .units = std::move(members)};
  for (const Edge* edge : edges) {
    finding.tests.insert(finding.tests.end(), edge->tests.begin(), edge->tests.end());
    for (const Member end : {edge->a, edge->b}) {
      if (const std::optional<TestId> proof = members_[end].proof) finding.tests.push_back(*proof);
    }
  }
  return finding;
}

double Standings::SpeedOf(const Edge& edge) const {
  const double baseline = speeds_[edge.speed_class].baseline;
  return baseline == 0 ? 0 : edge.best / baseline;
}

void Standings::AddSlowFindings(const Members& league, std::vector<Finding>& findings) const {
  const bool all_lag = std::ranges::none_of(
      league, [this](Member member) { return StandingOf(member) == Standing::kProven; });
  Finding together{.kind = v1::FINDING_KIND_GROUP, .verdict = v1::VERDICT_SLOW};
  for (const Member member : league) {
    if (StandingOf(member) != Standing::kLagging) continue;
    const auto edges = EdgesOf(member, [&](const Edge& edge) {
      return (all_lag || StandingOf(edge.Other(member)) == Standing::kProven) && SpeedOf(edge) > 0;
    });
    Finding finding = Blame({member}, v1::VERDICT_SLOW, edges);
    uint32_t results = 0;
    for (const Edge* edge : edges) {
      results += edge->passes;
      finding.speed = std::max(finding.speed, SpeedOf(*edge));
    }
    if (results + 1 < kSlowResults || finding.speed >= slow_share_) continue;
    if (!all_lag) {
      if (edges.size() > 1) findings.push_back(std::move(finding));
      continue;
    }
    together.units.push_back(member);
    together.tests.insert(together.tests.end(), finding.tests.begin(), finding.tests.end());
    together.speed = std::max(together.speed, finding.speed);
  }
  if (together.units.size() > 1) findings.push_back(std::move(together));
}

std::vector<Finding> Standings::Findings(const std::vector<Members>& leagues) const {
  std::vector<Finding> findings;
  std::vector<bool> is_explained(edges_.size());
  Members flaky = FindFlaky([](size_t, size_t mixed) { return mixed >= 2; }, is_explained);
  for (const Members& league : leagues) {
    Members unresolved;
    std::vector<const Edge*> their_edges;
    for (const Member member : league) {
      if (StandingOf(member) == Standing::kFlaky) flaky.push_back(member);
      if (IsProven(member) || members_[member].edges.empty()) continue;
      if (const auto witnesses = Witnesses(member); witnesses.size() >= 2) {
        findings.push_back(Blame({member}, v1::VERDICT_UNSPECIFIED, witnesses));
        continue;
      }
      unresolved.push_back(member);
      for (const uint32_t number : members_[member].edges) their_edges.push_back(&edges_[number]);
    }
    if (!unresolved.empty()) {
      findings.push_back(Blame(std::move(unresolved), v1::VERDICT_INCONCLUSIVE, their_edges));
      findings.back().kind = v1::FINDING_KIND_GROUP;
    }
    AddSlowFindings(league, findings);
  }
  for (const Member member : flaky) {
    findings.push_back(Blame({member}, v1::VERDICT_FLAKY, EdgesOf(member, [&](const Edge& edge) {
                               return edge.failures > 0 && IsProven(edge.Other(member));
                             })));
  }
  for (size_t number = 0; number < edges_.size(); ++number) {
    const Edge& edge = edges_[number];
    if (is_explained[number]) continue;
    if (IsOpen(edge)) {
      const v1::Verdict if_steady =
          edge.failures >= kLinkFailures ? v1::VERDICT_UNSPECIFIED : v1::VERDICT_INCONCLUSIVE;
      findings.push_back(
          Blame({edge.a, edge.b}, edge.passes > 0 ? v1::VERDICT_FLAKY : if_steady, {&edge}));
    } else if (IsSlowLink(edge) && edge.passes >= speeds_[edge.speed_class].results_needed) {
      const double speed = SpeedOf(edge);
      if (speed == 0 || speed >= slow_share_) continue;
      findings.push_back(Blame({edge.a, edge.b}, v1::VERDICT_SLOW, {&edge}));
      findings.back().speed = speed;
    }
  }
  return findings;
}

}  // namespace coord::diagnosis
