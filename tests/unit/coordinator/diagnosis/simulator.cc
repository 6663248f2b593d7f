// Runs the planner of `coordctl check` and four other methods on seeded scenarios, prints the
// tables of docs/check.md, and fails unless the planner keeps the promises made there.
//
//   check_simulator [SCENARIOS]
#include <cmath>
#include <cstdio>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tests/unit/coordinator/diagnosis/baselines.h"

namespace coord::diagnosis {
namespace {

constexpr Options kStandard;
constexpr Options kFull{.level = v1::CHECK_LEVEL_FULL};
constexpr double kFlakyRate = 0.3;

int broken_promises = 0;

void Promise(bool kept, const char* what, int scenario) {
  if (!kept && ++broken_promises <= 20)
    absl::FPrintF(stderr, "broken in scenario %d: %s\n", scenario, what);
}

// From 8 to 1,024 cards. Most hosts have 8.
World MakeCluster(int scenario) {
  constexpr std::pair<Make, uint32_t> kHosts[] = {
      {Make::kNvidia, 8},     {Make::kNvidia, 8}, {Make::kAscend910B, 8}, {Make::kAscend910A, 8},
      {Make::kAscend910B, 4}, {Make::kNvidia, 4}, {Make::kNvidia, 2},     {Make::kCpu, 1}};
  Dice dice(scenario);
  const auto [make, per_host] = kHosts[dice.Below(std::size(kHosts))];
  const uint32_t most = 1U << dice.Below(8);
  const uint32_t eights = dice.Below(2) == 0 ? most : most - dice.Below(most / 2 + 1);
  return World(make, eights * 8 / per_host, per_host, dice.Below(UINT32_MAX));
}

// Calls `spoil` with the first unit of some blocks of 8: one, a few, or all.
void ForSomeEights(World& world, const std::function<void(Unit)>& spoil) {
  Group eights = world.dice.Permutation(world.size() / 8);
  const size_t counts[] = {1, 1, 1 + world.dice.Below(8), eights.size()};
  eights.resize(std::min(eights.size(), counts[world.dice.Below(4)]));
  for (const uint32_t eight : eights) spoil(eight * 8);
}

void BreakCards(World& world) {
  ForSomeEights(world, [&](Unit first) {
    const Group order = world.dice.Permutation(8);
    for (uint32_t count = 1 + world.dice.Below(3); count > 0; --count)
      world.failure_rate[first + order[count]] = 1;
  });
}

void BreakLinks(World& world) {
  ForSomeEights(world, [&](Unit first) {
    const Group order = world.dice.Permutation(8);
    for (size_t i = 0, count = 1 + world.dice.Below(4); i < count; ++i) {
      const Unit a = first + order[2 * i];
      const Unit b = first + order[2 * i + 1];
      if (world.HostOf(a) == world.HostOf(b)) world.CutLink(a, b);
    }
  });
  const Group hosts = world.dice.Permutation(world.hosts);
  const size_t count = world.dice.Below(3) + (world.per_host == 1 ? 1 : 0);
  for (size_t i = 0; i < std::min<size_t>(count, world.hosts / 2); ++i)
    world.CutHostLink(hosts[2 * i], hosts[2 * i + 1]);
}

void BreakHosts(World& world) {
  const Group hosts = world.dice.Permutation(world.hosts);
  const size_t most = std::max<size_t>(world.dice.Below(2) == 0 ? 1 : world.hosts * 3 / 8, 1);
  for (size_t count = 1 + world.dice.Below(most); count > 0; --count)
    world.is_cut_off[hosts[count - 1]] = true;
}

bool IsFaulty(const World& world, Unit unit) { return world.failure_rate[unit] > 0; }

bool WorkTogether(World& world, Unit a, Unit b) {
  return a != b && world.IsLegal(std::array{std::min(a, b), std::max(a, b)}) &&
         PairPasses(world, a, b);
}

bool WorksWithHost(World& world, Unit unit, uint32_t host) {
  for (Unit other = host * world.per_host; world.HostOf(other) == host; ++other) {
    if (WorkTogether(world, unit, other)) return true;
  }
  return false;
}

// No test could tell a sound card that works with no other from a faulty one.
bool IsHealthy(World& world, Unit unit, bool abroad = false) {
  for (uint32_t host = 0; host < world.hosts; ++host) {
    if ((!abroad || host != world.HostOf(unit)) && WorksWithHost(world, unit, host)) return true;
  }
  return false;
}

// Healthy cards that it would work with, but for its own fault. If no card of its own host works,
// they must be on two hosts, or one bad link between hosts would explain as much.
bool HasTwoPartners(World& world, Unit unit) {
  const uint32_t home = world.HostOf(unit);
  int partners = 0;
  std::set<uint32_t> hosts;
  for (Unit i = 0; i < world.size() && partners < 2; ++i) {
    const Unit other = (home * world.per_host + i) % world.size();
    const double rate = std::exchange(world.failure_rate[unit], 0);
    const bool would_work = WorkTogether(world, unit, other);
    world.failure_rate[unit] = rate;
    if (!would_work || !IsHealthy(world, other)) continue;
    bool path_works = world.HostOf(other) == home;
    bool is_all_faulty = true;
    for (Unit mate = home * world.per_host; world.HostOf(mate) == home; ++mate) {
      path_works = path_works || WorksWithHost(world, mate, world.HostOf(other));
      is_all_faulty = is_all_faulty && IsFaulty(world, mate);
    }
    const bool is_another_host =
        is_all_faulty && IsHealthy(world, other, true) && hosts.insert(world.HostOf(other)).second;
    partners += path_works || is_another_host ? 1 : 0;
  }
  return partners == 2;
}

Accusation AccusationOf(const World& world, const Outcome& outcome) {
  Accusation accusation{std::vector<bool>(world.size()), outcome.rounds};
  for (const Finding& finding : outcome.findings) {
    if ((finding.kind != v1::FINDING_KIND_CARD && finding.kind != v1::FINDING_KIND_NODE) ||
        finding.verdict >= v1::VERDICT_INCONCLUSIVE) {
      continue;
    }
    // The host of a flaky card is flaky too. That is true, but names no card.
    if (finding.verdict == v1::VERDICT_FLAKY && finding.units.size() > 1) continue;
    for (const Unit unit : finding.units) accusation.blamed[unit] = true;
  }
  return accusation;
}

// Of those links whose ends are healthy and were tested as a pair.
std::pair<int, int> CountCoveredAndNamedLinks(World& world, const Outcome& outcome) {
  const auto ends_of = [&](const Group& units) {
    const auto [a, b] = std::pair(world.HostOf(units.front()), world.HostOf(units.back()));
    if (a == b) return units.size() == 2 ? std::tuple(0, units[0], units[1]) : std::tuple(2, a, b);
    const auto in_between = [&](Unit unit) {
      return world.HostOf(unit) != a && world.HostOf(unit) != b;
    };
    return std::tuple(std::ranges::any_of(units, in_between) ? 2 : 1, a, b);
  };
  // A host is paired with others once two of its cards have passed together.
  std::vector<bool> has_core(world.hosts, world.per_host == 1);
  for (const Planner::Test& test : outcome.tests) {
    const auto [across, a, b] = ends_of(test.units);
    if (across == 0 && test.result.passed()) has_core[world.HostOf(a)] = true;
  }
  std::vector<bool> is_healthy(world.hosts);
  for (const Planner::Test& test : outcome.tests) {
    const auto [across, a, b] = ends_of(test.units);
    if (across == 1 && test.result.passed() && has_core[a] && has_core[b])
      is_healthy[a] = is_healthy[b] = true;
  }
  std::set<std::tuple<int, uint32_t, uint32_t>> covered;
  for (const Planner::Test& test : outcome.tests) {
    const auto [across, a, b] = ends_of(test.units);
    // Two cards of different hosts meet only to settle a doubt about one of them.
    const bool pairs_hosts = test.units.size() > 2 || world.per_host == 1;
    if ((across == 0 && world.link_to[a] == b && IsHealthy(world, a) && IsHealthy(world, b)) ||
        (across == 1 && pairs_hosts && world.host_link_to[a] == b && is_healthy[a] &&
         is_healthy[b])) {
      covered.emplace(across, a, b);
    }
  }
  int named = 0;
  for (const Finding& finding : outcome.findings) {
    if (finding.kind == v1::FINDING_KIND_LINK && finding.verdict == v1::VERDICT_DEAD)
      named += static_cast<int>(covered.count(ends_of(finding.units)));
  }
  return {covered.size(), named};
}

struct Tally {
  int scenarios = 0;
  int with_false_blame = 0;
  int faulty = 0;
  int named = 0;
  int links = 0;
  int links_named = 0;
  int flaky_found = 0;
  int flaky_with_false_blame = 0;
  std::map<uint32_t, int> most_rounds;  // For one dead card, by the cluster's size.
};

struct Method {
  const char* name;
  const Options* options;  // The planner's.
  Accusation (*baseline)(World&);
  Tally tally;

  Accusation Run(World& world, int scenario) {
    if (options == nullptr) return baseline(world);
    const Outcome outcome = Examine(world, *options);
    Promise(!outcome.broke_rules, "groups are legal and disjoint", scenario);
    for (const Finding& finding : outcome.findings) {
      const Unit a = finding.units.front();
      const Unit b = finding.units.back();
      if (finding.verdict >= v1::VERDICT_FLAKY) continue;
      Promise(finding.kind != v1::FINDING_KIND_CARD || IsFaulty(world, a),
              "no healthy card is called faulty", scenario);
      Promise(finding.kind != v1::FINDING_KIND_LINK || world.link_to[a] == b ||
                  world.host_link_to[world.HostOf(a)] == world.HostOf(b) ||
                  std::ranges::count(world.failure_rate, kFlakyRate) > 0,
              "no sound link is called faulty", scenario);
    }
    const auto [covered, named] = CountCoveredAndNamedLinks(world, outcome);
    tally.links += covered;
    tally.links_named += named;
    Promise(options != &kFull || covered == named, "every covered link is named", scenario);
    return AccusationOf(world, outcome);
  }
};

// A card on a host that is cut off is of no use, so blaming it is not counted as wrong.
bool BlamesHealthy(const World& world, const Accusation& accusation) {
  for (Unit unit = 0; unit < world.size(); ++unit) {
    if (accusation.blamed[unit] && !IsFaulty(world, unit) && !world.is_cut_off[world.HostOf(unit)])
      return true;
  }
  return false;
}

void RunSteady(int scenario, std::span<Method> methods) {
  World world = MakeCluster(scenario);
  const int kinds = 1 + scenario % 7;
  if ((kinds & 1) != 0) BreakCards(world);
  if ((kinds & 2) != 0) BreakLinks(world);
  if ((kinds & 4) != 0) BreakHosts(world);
  Group nameable;
  for (Unit unit = 0; unit < world.size(); ++unit) {
    if (IsFaulty(world, unit) && HasTwoPartners(world, unit)) nameable.push_back(unit);
  }
  for (Method& method : methods) {
    const Accusation accusation = method.Run(world, scenario);
    const auto named =
        std::ranges::count_if(nameable, [&](Unit unit) { return accusation.blamed[unit]; });
    ++method.tally.scenarios;
    method.tally.with_false_blame += BlamesHealthy(world, accusation) ? 1 : 0;
    method.tally.faulty += static_cast<int>(nameable.size());
    method.tally.named += static_cast<int>(named);
    if (method.options == nullptr) continue;
    Promise(!BlamesHealthy(world, accusation), "no healthy card or host is blamed", scenario);
    Promise(named == std::ssize(nameable), "every faulty card with two partners is named",
            scenario);
  }
}

void RunOneDeadCard(uint32_t hosts, Unit dead, std::span<Method> methods) {
  for (const Make make : {Make::kNvidia, Make::kAscend910B, Make::kAscend910A}) {
    World world(make, hosts, 8, dead);
    world.failure_rate[dead] = 1;
    for (Method& method : methods) {
      const Accusation accusation = method.Run(world, static_cast<int>(dead));
      int& most = method.tally.most_rounds[world.size()];
      most = std::max(most, accusation.rounds);
      if (method.options != &kStandard) continue;
      Promise(accusation.blamed[dead] && accusation.rounds <= (hosts == 1 ? 4 : 6),
              "one dead card takes 4 rounds among 8, and 6 among 1,024", static_cast<int>(dead));
    }
  }
}

void RunFlaky(int scenario, std::span<Method> methods) {
  World world = MakeCluster(scenario);
  // Where a card has fewer neighbours, a flaky card and a flaky link look the same.
  if (world.per_host == 2) world = World(Make::kNvidia, world.hosts / 4, 8, scenario);
  const Unit flaky = world.dice.Below(world.size());
  world.failure_rate[flaky] = kFlakyRate;
  for (Method& method : methods) {
    const Accusation accusation = method.Run(world, scenario);
    method.tally.flaky_found += accusation.blamed[flaky] ? 1 : 0;
    method.tally.flaky_with_false_blame += BlamesHealthy(world, accusation) ? 1 : 0;
  }
}

std::string Percent(int part, int whole) {
  return part == 0 || part == whole
             ? absl::StrFormat("%d%%", part == 0 ? 0 : 100)
             : absl::StrFormat("%.1f%%", std::floor(1000.0 * part / whole) / 10);
}

int Main(int scenarios) {
  Method methods[] = {{"`check`", &kStandard},
                      {"`check --level full`", &kFull},
                      {"One card at a time", nullptr, Incremental},
                      {"DLRover", nullptr, DlRover},
                      {"Google's scanner", nullptr, Scanner},
                      {"SuperBench", nullptr, SuperBench}};
  for (int scenario = 0; scenario < scenarios; ++scenario) RunSteady(scenario, methods);
  for (Unit dead = 0; dead < 8; ++dead) RunOneDeadCard(1, dead, methods);
  for (Unit i = 0; i <= static_cast<Unit>(scenarios) / 100; ++i)
    RunOneDeadCard(128, i * 521 % 1024, std::span(methods).first(i < 2 ? std::size(methods) : 1));
  const int flaky_scenarios = scenarios / 2;
  for (int scenario = 0; scenario < flaky_scenarios; ++scenario) RunFlaky(scenario, methods);
  Promise(methods[1].tally.flaky_found >= 0.95 * flaky_scenarios,
          "a card that fails 30% of its tests is found 95% of the time", flaky_scenarios);

  absl::PrintF(
      "| Method | Scenarios with a healthy card blamed | Faulty cards named | Bad links named | "
      "Rounds, 8 cards | Rounds, 1,024 cards | Flaky card found | ... with a healthy card blamed "
      "|\n"
      "|---|---|---|---|---|---|---|---|\n");
  for (const Method& method : methods) {
    const Tally& tally = method.tally;
    absl::PrintF("| %s | %s | %s | %s | %d | %d | %s | %s |\n", method.name,
                 Percent(tally.with_false_blame, tally.scenarios),
                 Percent(tally.named, tally.faulty),
                 Percent(tally.links_named, methods[1].tally.links), tally.most_rounds.at(8),
                 tally.most_rounds.at(1024), Percent(tally.flaky_found, flaky_scenarios),
                 Percent(tally.flaky_with_false_blame, flaky_scenarios));
  }
  absl::PrintF("\n%d steady scenarios, with %d faulty cards and %d bad links; %d flaky ones\n",
               scenarios, methods[1].tally.faulty, methods[1].tally.links, flaky_scenarios);
  return broken_promises == 0 ? 0 : 1;
}

}  // namespace
}  // namespace coord::diagnosis

int main(int argc, char** argv) {
  int scenarios = 10'000;
  if (argc > 2 || (argc == 2 && (!absl::SimpleAtoi(argv[1], &scenarios) || scenarios < 2))) {
    std::fputs("usage: check_simulator [SCENARIOS]\n", stderr);
    return 2;
  }
  return coord::diagnosis::Main(scenarios);
}
