#include "coordinator/diagnosis/pairing.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <tuple>

namespace coord::diagnosis {
namespace {

// Whatever the results, the search ends.
constexpr int kMostRounds = 64;
constexpr int kMostRoundsWhenFull = 192;

// In a league of up to this size, a member that keeps failing meets all the others.
constexpr size_t kSmallLeague = 16;
constexpr size_t kMostBlindTries = 4;
constexpr size_t kMostCoveredWhole = 64;
constexpr size_t kSampledPartners = 32;

// A fault that hits 30% of tests escapes 12 of them 1.4% of the time, and 14 of them 0.7%.
constexpr size_t kTestsWhenFull = 12;
constexpr size_t kFollowUpsWhenFull = 14;
constexpr size_t kFollowUps = 2;
constexpr uint32_t kLinkFailures = 3;
constexpr uint32_t kLinkFailuresWhenFull = 5;

// Noise only ever slows a test down, so one fast result clears, and it takes many to convict.
constexpr uint32_t kSlowResults = 5;
constexpr uint32_t kSlowResultsInNoise = 10;
constexpr double kQuietSpread = 1.5;
constexpr size_t kLeastControls = 4;

// The first rounds of a round robin. Its first round pairs neighbours, which are best connected.
std::vector<Pairing::Pair> RoundRobin(const Members& league, size_t rounds) {
  const size_t seats = league.size() + league.size() % 2;
  const auto seated_at = [seats](size_t seat, size_t round) {
    if (seat > 0) seat = 1 + (seat - 1 + round) % (seats - 1);
    return seat < seats / 2 ? 2 * seat : 2 * (seats - 1 - seat) + 1;
  };
  // A sample takes its rounds from all over, so that it holds distant pairs too.
  const size_t stride = (seats - 1) / rounds;
  std::vector<Pairing::Pair> pairs;
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t seat = 0; seat < seats / 2; ++seat) {
      const size_t a = seated_at(seat, round * stride);
      const size_t b = seated_at(seats - 1 - seat, round * stride);
      if (std::max(a, b) < league.size()) pairs.emplace_back(league[a], league[b]);
    }
  }
  return pairs;
}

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

Pairing::Pairing(size_t size, std::vector<Members> leagues, Classify classify,
                 const Options& options)
    : leagues_(std::move(leagues)),
      classify_(std::move(classify)),
      full_(options.level == v1::CHECK_LEVEL_FULL),
      slow_share_(options.slow_share),
      members_(size),
      uncovered_(leagues_.size()),
      rounds_left_(full_ ? kMostRoundsWhenFull : kMostRounds) {
  for (uint32_t number = 0; number < leagues_.size(); ++number) {
    const Members& league = leagues_[number];
    for (const Member member : league) members_[member].league = number;
    // Of three, one would be in every pair, and so could be slow unseen.
    if (league.size() < 2 || (!full_ && (league.size() != 3 || slow_share_ == 0))) continue;
    uncovered_[number] =
        RoundRobin(league, league.size() > kMostCoveredWhole ? kSampledPartners
                                                             : (league.size() - 1) | size_t{1});
  }
}

void Pairing::Record(Pair pair, TestId test, const Result& result) {
  const auto [a, b] = pair;
  has_news_ = true;
  const Edge* known = Between(a, b);
  const uint32_t number = known == nullptr ? edges_.size() : known - edges_.data();
  if (known == nullptr) {
    const auto speed_class =
        class_numbers_.try_emplace(classify_(a, b).value_or(SpeedClass()), speeds_.size()).first;
    speeds_.resize(class_numbers_.size());
    const bool is_a_first = members_[a].edges.empty() || members_[b].edges.empty();
    edges_.push_back({a, b, speed_class->second, full_ || is_a_first});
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

const Pairing::Edge* Pairing::Between(Member a, Member b) const {
  for (const uint32_t number : members_[a].edges) {
    if (edges_[number].Other(a) == b) return &edges_[number];
  }
  return nullptr;
}

bool Pairing::IsSound(Member member) const {
  return StandingOf(member) == Standing::kProven || StandingOf(member) == Standing::kLagging;
}

// It has a failure that neither of its members explains.
bool Pairing::IsOpen(const Edge& edge) const {
  return edge.failures > 0 && IsSound(edge.a) && IsSound(edge.b);
}

bool Pairing::IsSlow(const Edge& edge) const {
  return edge.best > 0 && edge.best < speeds_[edge.speed_class].lagging_below;
}

bool Pairing::IsSlowLink(const Edge& edge) const {
  return edge.surveyed && IsSlow(edge) && edge.failures == 0 &&
         StandingOf(edge.a) == Standing::kProven && StandingOf(edge.b) == Standing::kProven;
}

std::vector<const Pairing::Edge*> Pairing::EdgesOf(
    Member member, const std::function<bool(const Edge&)>& wanted) const {
  std::vector<const Edge*> edges;
  for (const uint32_t number : members_[member].edges) {
    if (wanted(edges_[number])) edges.push_back(&edges_[number]);
  }
  return edges;
}

// Of a member that is not proven: its edges to those that are.
std::vector<const Pairing::Edge*> Pairing::Witnesses(Member member) const {
  return EdgesOf(member, [&](const Edge& edge) { return IsSound(edge.Other(member)); });
}

void Pairing::Review() {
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

void Pairing::ReviewSpeeds() {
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
std::vector<Member> Pairing::FindFlaky(const std::function<bool(size_t, size_t)>& is_flaky,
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

std::vector<Pairing::Pair> Pairing::NextRound() {
  if (!std::exchange(has_news_, false)) return {};
  Review();
  if (rounds_left_ == 0) return {};
  Round round;
  round.taken.resize(members_.size());
  for (uint32_t league = 0; league < leagues_.size(); ++league) MatchLeague(league, round);
  AddControls(round);
  if (!round.pairs.empty()) --rounds_left_;
  return std::move(round.pairs);
}

void Pairing::Take(Member a, Member b, Round& round) const {
  round.pairs.emplace_back(std::min(a, b), std::max(a, b));
  for (const Member member : {a, b}) {
    round.taken[member] = true;
    for (std::set<Member>* pool : {&round.proven, &round.lagging, &round.unproven})
      pool->erase(member);
  }
}

// Only those nearby are considered. That keeps a round linear, and a member's witnesses on its own
// side of a broken switch.
bool Pairing::Match(Member member, const std::set<Member>& pool, const Cost& cost,
                    Round& round) const {
  std::optional<std::tuple<int, Member, Member>> best;
  const auto consider = [&](auto next, const auto& end) {
    for (size_t seen = 0; next != end && seen < kSmallLeague; ++next, ++seen) {
      const std::optional<int> price = cost(*next, Between(member, *next));
      if (!price) continue;
      const std::tuple offer(*price, std::max(member, *next) - std::min(member, *next), *next);
      if ((!best || offer < *best) && classify_(member, *next)) best = offer;
    }
  };
  consider(pool.upper_bound(member), pool.end());
  consider(std::make_reverse_iterator(pool.lower_bound(member)), pool.rend());
  if (best) Take(member, std::get<2>(*best), round);
  return best.has_value();
}

void Pairing::MatchLeague(uint32_t league, Round& round) {
  Members members = leagues_[league];
  for (std::set<Member>* pool : {&round.proven, &round.lagging, &round.unproven}) pool->clear();
  for (const Member member : members) {
    if (StandingOf(member) == Standing::kProven) round.proven.insert(round.proven.end(), member);
    if (StandingOf(member) == Standing::kLagging) round.lagging.insert(member);
    if (StandingOf(member) == Standing::kUnproven) round.unproven.insert(member);
  }
  const bool has_fast_partners = !round.proven.empty();
  const auto tests_of = [this](Member member) { return members_[member].history.size(); };
  std::ranges::stable_sort(members, {}, tests_of);
  const auto for_each_free = [&](const auto& match) {
    for (const Member member : members) {
      if (!round.taken[member]) match(member);
    }
  };

  for_each_free([&](Member member) { SeekProof(member, round); });
  for_each_free([&](Member member) { RepeatEdges(member, round); });
  for_each_free([&](Member member) { SeekSpeed(member, has_fast_partners, round); });
  std::erase_if(uncovered_[league], [&](const Pair& pair) {
    const auto [a, b] = pair;
    if (round.taken[a] || round.taken[b]) return false;
    const auto is_out = [this](Member member) {
      return StandingOf(member) == Standing::kFailing || StandingOf(member) == Standing::kFlaky;
    };
    if (!is_out(a) && !is_out(b) && !HaveMet(a, b) && classify_(a, b)) Take(a, b, round);
    return true;
  });
  for_each_free([&](Member member) { FollowUp(member, round); });
  for_each_free([&](Member member) {
    if (!full_ || !IsSound(member) || tests_of(member) >= kTestsWhenFull) return;
    const auto cost = [&](Member other, const Edge* edge) -> std::optional<int> {
      if (edge != nullptr && edge->passes == 0) return std::nullopt;
      return (tests_of(other) < kTestsWhenFull ? 0 : 100) +
             (edge == nullptr ? 0 : static_cast<int>(edge->passes));
    };
    Match(member, round.proven, cost, round);
  });
}

void Pairing::SeekProof(Member member, Round& round) const {
  if (StandingOf(member) != Standing::kUnproven) return;
  const Dossier& dossier = members_[member];
  const auto stranger = [this](Member other, const Edge* edge) -> std::optional<int> {
    if (edge != nullptr) return std::nullopt;
    return members_[other].open_edges;
  };
  if (Match(member, round.proven, stranger, round) || Match(member, round.lagging, stranger, round))
    return;
  const bool may_try_blindly =
      leagues_[dossier.league].size() <= kSmallLeague || dossier.edges.size() < kMostBlindTries;
  if (may_try_blindly && Match(member, round.unproven, stranger, round)) return;
  // With no one else to meet, at least see whether the failure lasts.
  if (dossier.history.size() != 1) return;
  const Member partner = edges_[dossier.edges[0]].Other(member);
  if (leagues_[dossier.league].size() == 2) Take(member, partner, round);
}

void Pairing::RepeatEdges(Member member, Round& round) const {
  for (const uint32_t number : members_[member].edges) {
    const Edge& edge = edges_[number];
    if (round.taken[edge.Other(member)]) continue;
    const bool is_slow = IsSlowLink(edge) && edge.passes < speeds_[edge.speed_class].results_needed;
    if (is_slow) round.controls[edge.speed_class] = members_[member].league;
    if (is_slow || (IsOpen(edge) && edge.passes == 0 &&
                    edge.failures < (full_ ? kLinkFailuresWhenFull : kLinkFailures))) {
      return Take(edge.a, edge.b, round);
    }
  }
}

// Whether an unexplained failure follows the member to other partners.
void Pairing::FollowUp(Member member, Round& round) const {
  const Dossier& dossier = members_[member];
  if (dossier.open_edges == 0) return;
  const auto first = std::ranges::find_if(dossier.history, [this](const auto& test) {
    return !test.second && IsOpen(edges_[test.first]);
  });
  const size_t done = std::count_if(first, dossier.history.end(),
                                    [&](const auto& test) { return test.first != first->first; });
  if (done >= (full_ ? kFollowUpsWhenFull : kFollowUps * dossier.open_edges)) return;
  const auto cost = [&](Member other, const Edge* edge) -> std::optional<int> {
    if (edge == nullptr) return members_[other].open_edges * 100;
    if (edge->passes == 0 || edge == &edges_[first->first]) return std::nullopt;
    // A former partner comes first: failing with that one too would show that it has just broken.
    return members_[other].open_edges * 100 + (done == 0 ? -1 : static_cast<int>(edge->passes));
  };
  Match(member, round.proven, cost, round);
}

void Pairing::SeekSpeed(Member member, bool has_fast_partners, Round& round) const {
  if (StandingOf(member) != Standing::kLagging) return;
  uint32_t results = 0;
  uint32_t needed = 0;
  for (const uint32_t number : members_[member].edges) {
    const Edge& edge = edges_[number];
    needed = std::max(needed, speeds_[edge.speed_class].results_needed);
    if (!has_fast_partners || StandingOf(edge.Other(member)) == Standing::kProven)
      results += edge.passes;
  }
  const auto cost = [](Member, const Edge* edge) -> std::optional<int> {
    if (edge != nullptr && edge->failures > 0) return std::nullopt;
    return edge == nullptr ? 0 : edge->passes;
  };
  if (results >= needed ||
      !Match(member, has_fast_partners ? round.proven : round.lagging, cost, round)) {
    return;
  }
  const auto [a, b] = round.pairs.back();
  const auto known = class_numbers_.find(classify_(a, b).value_or(SpeedClass()));
  if (known != class_numbers_.end()) round.controls[known->second] = members_[member].league;
}

// Sound pairs run beside a retest for speed, so that whatever slows the whole cluster shows in
// both.
void Pairing::AddControls(Round& round) const {
  for (const Edge& edge : edges_) {
    const bool is_suspect =
        IsSlowLink(edge) || (IsSlow(edge) && (StandingOf(edge.a) == Standing::kLagging ||
                                              StandingOf(edge.b) == Standing::kLagging));
    if (is_suspect && speeds_[edge.speed_class].baseline == 0)
      round.controls.try_emplace(edge.speed_class, members_[edge.a].league);
  }
  const auto is_free = [&](Member member) {
    return !round.taken[member] && StandingOf(member) == Standing::kProven;
  };
  for (const auto& [speed_class, league] : round.controls) {
    const size_t enough = round.pairs.size() + kLeastControls;
    for (const uint32_t number : speeds_[speed_class].edges) {
      const Edge& edge = edges_[number];
      if (round.pairs.size() < enough && is_free(edge.a) && is_free(edge.b) && edge.failures == 0 &&
          !IsSlowLink(edge)) {
        Take(edge.a, edge.b, round);
      }
    }
    const auto alike = [&, wanted = speed_class](Member a, Member b) {
      const auto known = class_numbers_.find(classify_(a, b).value_or(SpeedClass()));
      return known != class_numbers_.end() && known->second == wanted;
    };
    Members free;
    for (const Member member : leagues_[league]) {
      if (free.size() < kSmallLeague && is_free(member)) free.push_back(member);
    }
    for (const Member a : free) {
      for (const Member b : free) {
        if (round.pairs.size() < enough && a < b && is_free(a) && is_free(b) && !HaveMet(a, b) &&
            alike(a, b)) {
          Take(a, b, round);
        }
      }
    }
  }
}

// Its tests are those of `edges`, and those that prove their ends.
Finding Pairing::Blame(Members members, v1::Verdict verdict,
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

double Pairing::SpeedOf(const Edge& edge) const {
  const double baseline = speeds_[edge.speed_class].baseline;
  return baseline == 0 ? 0 : edge.best / baseline;
}

void Pairing::AddSlowFindings(const Members& league, std::vector<Finding>& findings) const {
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

std::vector<Finding> Pairing::Findings() const {
  std::vector<Finding> findings;
  std::vector<bool> is_explained(edges_.size());
  Members flaky = FindFlaky([](size_t, size_t mixed) { return mixed >= 2; }, is_explained);
  for (const Members& league : leagues_) {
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
