// How others look for faulty cards, with a card as the unit and no vendor's rules.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "tests/unit/coordinator/diagnosis/world.h"

namespace coord::diagnosis {

struct Accusation {
  std::vector<bool> blamed;
  int rounds = 0;
};

inline bool PairPasses(World& world, Unit a, Unit b) {
  return world.Passes(std::array{std::min(a, b), std::max(a, b)});
}

// The usual shell loop: add one card at a time, and blame the one that breaks the group.
inline Accusation Incremental(World& world) {
  Accusation result{std::vector<bool>(world.size()), static_cast<int>(world.size())};
  Group good;
  for (Unit unit = 0; unit < world.size(); ++unit) {
    good.push_back(unit);
    result.blamed[unit] = !world.Passes(good);
    if (result.blamed[unit]) good.pop_back();
  }
  return result;
}

// Pair neighbours; pair the best with the worst; blame what failed twice. The size is even.
inline Accusation DlRover(World& world) {
  Accusation result{std::vector<bool>(world.size()), 1};
  std::vector<bool> failed(world.size());
  for (Unit unit = 0; unit < world.size(); unit += 2)
    failed[unit] = failed[unit + 1] = !PairPasses(world, unit, unit + 1);
  if (std::ranges::count(failed, true) == 0) return result;
  ++result.rounds;
  Group order(world.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](Unit unit) { return !failed[unit]; });
  for (size_t i = 0; i < order.size() / 2; ++i) {
    const std::array pair{order[i], order[order.size() - 1 - i]};
    if (PairPasses(world, pair[0], pair[1])) continue;
    for (const Unit unit : pair) result.blamed[unit] = failed[unit];
  }
  return result;
}

// Google's cluster health scanner: pair at random, and give each suspect one partner that passed.
inline Accusation Scanner(World& world) {
  Accusation result{std::vector<bool>(world.size()), 1};
  const Group order = world.dice.Permutation(world.size());
  Group passed;
  Group suspects;
  for (size_t i = 0; i < order.size(); i += 2) {
    Group& into = PairPasses(world, order[i], order[i + 1]) ? passed : suspects;
    into.insert(into.end(), {order[i], order[i + 1]});
  }
  world.dice.Shuffle(passed);
  for (size_t i = 0; i < suspects.size(); ++i) {
    result.blamed[suspects[i]] =
        passed.empty() || !PairPasses(world, suspects[i], passed[i % passed.size()]);
  }
  if (!suspects.empty() && !passed.empty()) ++result.rounds;
  return result;
}

// All pairs. It names no culprit itself, so both ends of a pair that fails count as blamed.
inline Accusation SuperBench(World& world) {
  Accusation result{std::vector<bool>(world.size()), static_cast<int>(world.size()) - 1};
  for (Unit a = 0; a < world.size(); ++a) {
    for (Unit b = a + 1; b < world.size(); ++b) {
      if (!(result.blamed[a] && result.blamed[b]) && !PairPasses(world, a, b))
        result.blamed[a] = result.blamed[b] = true;
    }
  }
  return result;
}

}  // namespace coord::diagnosis
