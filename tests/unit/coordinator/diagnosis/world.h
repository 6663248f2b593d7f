// Made-up clusters with faults, for the real planner to examine.
#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "coordinator/diagnosis/planner.h"

namespace coord::diagnosis {

enum class Make { kNvidia, kAscend910B, kAscend910A, kCpu };

// Its distributions are the same with every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  uint32_t Below(size_t limit) { return engine_() % limit; }
  double Share() { return static_cast<double>(engine_() >> 11) / (uint64_t{1} << 53); }
  void Shuffle(std::vector<uint32_t>& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[Below(i)]);
  }
  std::vector<uint32_t> Permutation(size_t size) {
    std::vector<uint32_t> items(size);
    std::iota(items.begin(), items.end(), 0);
    Shuffle(items);
    return items;
  }

 private:
  std::mt19937_64 engine_;
};

// Every fault lets a card pass alone, and fails each larger group that it touches.
struct World {
  static constexpr uint32_t kNone = UINT32_MAX;

  World(Make make, uint32_t hosts, uint32_t per_host, uint64_t seed = 1)
      : make(make),
        hosts(hosts),
        per_host(per_host),
        failure_rate(size()),
        link_to(size(), kNone),
        is_cut_off(hosts),
        host_link_to(hosts, kNone),
        dice(seed) {}

  uint32_t size() const { return hosts * per_host; }
  uint32_t HostOf(Unit unit) const { return unit / per_host; }
  void CutLink(Unit a, Unit b) { link_to[link_to[a] = b] = a; }
  void CutHostLink(uint32_t a, uint32_t b) { host_link_to[host_link_to[a] = b] = a; }

  std::vector<Host> Describe() const {
    Host host{.has_meshes = make == Make::kAscend910A,
              .has_planes = make == Make::kAscend910A || make == Make::kAscend910B};
    host.cards.resize(make == Make::kCpu ? 0 : per_host);
    std::iota(host.cards.begin(), host.cards.end(), 0);
    return std::vector<Host>(hosts, host);
  }

  // `group` is ascending.
  bool Passes(std::span<const Unit> group) {
    if (group.size() == 1) return true;
    const bool spans_hosts = HostOf(group.front()) != HostOf(group.back());
    return std::ranges::none_of(group, [&](Unit unit) {
      const uint32_t host = HostOf(unit);
      return (failure_rate[unit] > 0 && dice.Share() < failure_rate[unit]) ||
             (link_to[unit] != kNone && std::ranges::binary_search(group, link_to[unit])) ||
             (spans_hosts && is_cut_off[host]) ||
             (host_link_to[host] != kNone &&
              std::ranges::binary_search(group, host_link_to[host], {},
                                         [this](Unit other) { return HostOf(other); }));
    });
  }

  // The vendors' rules, written down apart from the planner's.
  bool IsLegal(std::span<const Unit> group) const {
    if (make == Make::kNvidia || make == Make::kCpu) return true;
    std::vector<uint32_t> masks(1);
    for (size_t i = 0; i < group.size(); ++i) {
      if (i > 0 && HostOf(group[i]) != HostOf(group[i - 1])) masks.push_back(0);
      masks.back() |= 1U << (group[i] % per_host);
    }
    const uint32_t mask = masks[0];
    if (std::ranges::count(masks, mask) != std::ssize(masks)) return false;
    const bool in_one_mesh = (mask & 0x0f) == 0 || (mask & 0xf0) == 0;
    return make == Make::kAscend910B || mask == 0xff || (in_one_mesh && std::popcount(mask) != 3);
  }

  Make make;
  uint32_t hosts;
  uint32_t per_host;
  std::vector<double> failure_rate;
  std::vector<Unit> link_to;
  std::vector<bool> is_cut_off;
  std::vector<uint32_t> host_link_to;
  Dice dice;
};

struct Outcome {
  int rounds = 0;
  std::vector<Planner::Test> tests;
  std::vector<Finding> findings;
  bool broke_rules = false;  // A group was illegal, or two of one round shared a card.
};

using Oracle = std::function<Result(const Group&)>;

// Without an `oracle`, the world's faults decide.
inline Outcome Examine(World& world, const Options& options, const Oracle& oracle = nullptr) {
  Planner planner(world.Describe(), options);
  Outcome outcome;
  std::vector<int> last_used(world.size());
  for (auto round = planner.NextRound(); !round.empty(); round = planner.NextRound()) {
    ++outcome.rounds;
    std::vector<Result> results;
    for (const Planner::Test& test : round) {
      outcome.broke_rules |=
          test.units.empty() || !std::ranges::is_sorted(test.units) || !world.IsLegal(test.units);
      for (const Unit unit : test.units)
        outcome.broke_rules |= std::exchange(last_used[unit], outcome.rounds) == outcome.rounds;
      results.push_back(oracle                     ? oracle(test.units)
                        : world.Passes(test.units) ? Result{v1::TEST_OUTCOME_PASSED, 100}
                                                   : Result{v1::TEST_OUTCOME_ERROR});
    }
    planner.Record(results);
  }
  outcome.findings = planner.Conclude();
  outcome.tests = planner.tests();
  return outcome;
}

}  // namespace coord::diagnosis
