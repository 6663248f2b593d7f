#include "coordinator/diagnosis/pairing.h"

#include <algorithm>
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
constexpr uint32_t kLinkFailuresWhenFull = 5;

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

}  // namespace

Pairing::Pairing(size_t size, std::vector<Members> leagues, Classify classify,
                 const Options& options)
    : leagues_(std::move(leagues)),
      classify_(std::move(classify)),
      full_(options.level == v1::CHECK_LEVEL_FULL),
      standings_(size, options.slow_share),
      league_of_(size),
      uncovered_(leagues_.size()),
      rounds_left_(full_ ? kMostRoundsWhenFull : kMostRounds) {
  for (uint32_t number = 0; number < leagues_.size(); ++number) {
    const Members& league = leagues_[number];
    for (const Member member : league) league_of_[member] = number;
    // Of three, one would be in every pair, and so could be slow unseen.
    if (league.size() < 2 || (!full_ && (league.size() != 3 || options.slow_share == 0))) continue;
    uncovered_[number] =
        RoundRobin(league, league.size() > kMostCoveredWhole ? kSampledPartners
                                                             : (league.size() - 1) | size_t{1});
  }
}

void Pairing::Record(Pair pair, TestId test, const Result& result) {
  const auto [a, b] = pair;
  has_news_ = true;
  const bool is_a_first = standings_[a].edges.empty() || standings_[b].edges.empty();
  standings_.Record(a, b, classify_(a, b).value_or(SpeedClass()), full_ || is_a_first, test,
                    result);
}

std::optional<uint32_t> Pairing::ClassNumberOf(Member a, Member b) const {
  return standings_.NumberOf(classify_(a, b).value_or(SpeedClass()));
}

std::vector<Pairing::Pair> Pairing::NextRound() {
  if (!std::exchange(has_news_, false)) return {};
  standings_.Review();
  if (rounds_left_ == 0) return {};
  Round round;
  round.taken.resize(standings_.size());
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
      const std::optional<int> price = cost(*next, standings_.Between(member, *next));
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
  const auto tests_of = [this](Member member) { return standings_[member].history.size(); };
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
    if (!full_ || !standings_.IsSound(member) || tests_of(member) >= kTestsWhenFull) return;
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
  const Dossier& dossier = standings_[member];
  const auto stranger = [this](Member other, const Edge* edge) -> std::optional<int> {
    if (edge != nullptr) return std::nullopt;
    return standings_[other].open_edges;
  };
  if (Match(member, round.proven, stranger, round) || Match(member, round.lagging, stranger, round))
    return;
  const bool may_try_blindly =
      leagues_[league_of_[member]].size() <= kSmallLeague || dossier.edges.size() < kMostBlindTries;
  if (may_try_blindly && Match(member, round.unproven, stranger, round)) return;
  // With no one else to meet, at least see whether the failure lasts.
  if (dossier.history.size() != 1) return;
  const Member partner = standings_.edges()[dossier.edges[0]].Other(member);
  if (leagues_[league_of_[member]].size() == 2) Take(member, partner, round);
}

void Pairing::RepeatEdges(Member member, Round& round) const {
  for (const uint32_t number : standings_[member].edges) {
    const Edge& edge = standings_.edges()[number];
    if (round.taken[edge.Other(member)]) continue;
    const bool is_slow = standings_.IsSlowLink(edge) &&
                         edge.passes < standings_.speeds(edge.speed_class).results_needed;
    if (is_slow) round.controls[edge.speed_class] = league_of_[member];
    if (is_slow || (standings_.IsOpen(edge) && edge.passes == 0 &&
                    edge.failures < (full_ ? kLinkFailuresWhenFull : kLinkFailures))) {
      return Take(edge.a, edge.b, round);
    }
  }
}

// Whether an unexplained failure follows the member to other partners.
void Pairing::FollowUp(Member member, Round& round) const {
  const Dossier& dossier = standings_[member];
  if (dossier.open_edges == 0) return;
  const auto first = std::ranges::find_if(dossier.history, [this](const auto& test) {
    return !test.second && standings_.IsOpen(standings_.edges()[test.first]);
  });
  const size_t done = std::count_if(first, dossier.history.end(),
                                    [&](const auto& test) { return test.first != first->first; });
  if (done >= (full_ ? kFollowUpsWhenFull : kFollowUps * dossier.open_edges)) return;
  const auto cost = [&](Member other, const Edge* edge) -> std::optional<int> {
    if (edge == nullptr) return standings_[other].open_edges * 100;
    if (edge->passes == 0 || edge == &standings_.edges()[first->first]) return std::nullopt;
    // A former partner comes first: failing with that one too would show that it has just broken.
    return standings_[other].open_edges * 100 + (done == 0 ? -1 : static_cast<int>(edge->passes));
  };
  Match(member, round.proven, cost, round);
}

void Pairing::SeekSpeed(Member member, bool has_fast_partners, Round& round) const {
  if (StandingOf(member) != Standing::kLagging) return;
  uint32_t results = 0;
  uint32_t needed = 0;
  for (const uint32_t number : standings_[member].edges) {
    const Edge& edge = standings_.edges()[number];
    needed = std::max(needed, standings_.speeds(edge.speed_class).results_needed);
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
  if (const std::optional<uint32_t> number = ClassNumberOf(a, b))
    round.controls[*number] = league_of_[member];
}

// Sound pairs run beside a retest for speed, so that whatever slows the whole cluster shows in
// both.
void Pairing::AddControls(Round& round) const {
  for (const Edge& edge : standings_.edges()) {
    const bool is_suspect = standings_.IsSlowLink(edge) ||
                            (standings_.IsSlow(edge) && (StandingOf(edge.a) == Standing::kLagging ||
                                                         StandingOf(edge.b) == Standing::kLagging));
    if (is_suspect && standings_.speeds(edge.speed_class).baseline == 0)
      round.controls.try_emplace(edge.speed_class, league_of_[edge.a]);
  }
  const auto is_free = [&](Member member) {
    return !round.taken[member] && StandingOf(member) == Standing::kProven;
  };
  for (const auto& [speed_class, league] : round.controls) {
    const size_t enough = round.pairs.size() + kLeastControls;
    for (const uint32_t number : standings_.speeds(speed_class).edges) {
      const Edge& edge = standings_.edges()[number];
      if (round.pairs.size() < enough && is_free(edge.a) && is_free(edge.b) && edge.failures == 0 &&
          !standings_.IsSlowLink(edge)) {
        Take(edge.a, edge.b, round);
      }
    }
    Members free;
    for (const Member member : leagues_[league]) {
      if (free.size() < kSmallLeague && is_free(member)) free.push_back(member);
    }
    for (const Member a : free) {
      for (const Member b : free) {
        if (round.pairs.size() < enough && a < b && is_free(a) && is_free(b) && !HaveMet(a, b) &&
            ClassNumberOf(a, b) == speed_class) {
          Take(a, b, round);
        }
      }
    }
  }
}

}  // namespace coord::diagnosis
