// What simulator.cc does not cover: speed, noise, and the verdicts that blame no one.
#include <gmock/gmock.h>

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "tests/unit/coordinator/diagnosis/world.h"

namespace coord::diagnosis {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr Options kStandard;
constexpr Options kFull{.level = v1::CHECK_LEVEL_FULL};

bool Has(const Group& group, Unit unit) { return std::ranges::binary_search(group, unit); }

Result PassesAt(double bandwidth) { return {v1::TEST_OUTCOME_PASSED, bandwidth}; }

Oracle FailsIf(const std::function<bool(const Group&)>& fails,
               v1::TestOutcome outcome = v1::TEST_OUTCOME_ERROR) {
  return [=](const Group& group) { return fails(group) ? Result{outcome} : PassesAt(100); };
}

std::vector<std::string> Words(const std::vector<Finding>& findings) {
  std::vector<std::string> words;
  words.reserve(findings.size());
  for (const Finding& finding : findings) {
    words.push_back(
        absl::StrCat(absl::StripPrefix(v1::Verdict_Name(finding.verdict), "VERDICT_"), " ",
                     absl::StripPrefix(v1::FindingKind_Name(finding.kind), "FINDING_KIND_"), " ",
                     absl::StrJoin(finding.units, ",")));
  }
  return words;
}

std::vector<std::string> Find(World world, const Options& options, const Oracle& oracle = nullptr) {
  const Outcome outcome = Examine(world, options, oracle);
  EXPECT_FALSE(outcome.broke_rules);
  return Words(outcome.findings);
}

World OneHost() { return {Make::kNvidia, 1, 8}; }

TEST(Planner, NamesTheWayInWhichACardFails) {
  const auto with_3 = [](const Group& group) { return group.size() > 1 && Has(group, 3); };
  EXPECT_THAT(Find(OneHost(), kStandard, FailsIf(with_3)), ElementsAre("DEAD CARD 3"));
  EXPECT_THAT(Find(OneHost(), kStandard, FailsIf(with_3, v1::TEST_OUTCOME_HUNG)),
              ElementsAre("HANGING CARD 3"));
  EXPECT_THAT(Find(OneHost(), kStandard, FailsIf(with_3, v1::TEST_OUTCOME_WRONG_VALUES)),
              ElementsAre("WRONG CARD 3"));
}

TEST(Planner, BlamesNoCardForTestsThatCouldNotRun) {
  const auto with_3 = [](const Group& group) { return group.size() > 1 && Has(group, 3); };
  EXPECT_THAT(Find(OneHost(), kStandard, FailsIf(with_3, v1::TEST_OUTCOME_NOT_RUN)),
              ElementsAre("INCONCLUSIVE CARD 3"));
  EXPECT_THAT(Find(OneHost(), kStandard, FailsIf(with_3, v1::TEST_OUTCOME_NOT_SET_UP)),
              ElementsAre("ENVIRONMENT GROUP 3"));
  EXPECT_THAT(Find(World(Make::kCpu, 4, 1), kStandard, FailsIf(with_3, v1::TEST_OUTCOME_NOT_RUN)),
              ElementsAre("INCONCLUSIVE NODE 3"));
}

TEST(Planner, QuickTestsOnlyAlone) {
  World world(Make::kNvidia, 3, 2);
  const Outcome outcome = Examine(world, {.level = v1::CHECK_LEVEL_QUICK},
                                  FailsIf([](const Group& group) { return group[0] >= 3; }));
  EXPECT_THAT(Words(outcome.findings), ElementsAre("DEAD CARD 3", "DEAD NODE 4,5"));
  EXPECT_EQ(outcome.tests.size(), 6 + 3);
}

TEST(Planner, BlamesTheEnvironmentWhenAllFailAlike) {
  const World world(Make::kNvidia, 2, 4);
  for (const size_t from : {1, 2}) {
    EXPECT_THAT(Find(world, kStandard, FailsIf([=](const Group& g) { return g.size() >= from; })),
                ElementsAre("ENVIRONMENT GROUP 0,1,2,3,4,5,6,7"));
  }
  EXPECT_THAT(
      Find(World(Make::kCpu, 3, 1), kStandard, FailsIf([](auto& g) { return g.size() > 1; })),
      ElementsAre("ENVIRONMENT GROUP 0,1,2"));
}

TEST(Planner, IsInconclusiveWithTooFewPartners) {
  World world(Make::kNvidia, 1, 2);
  world.failure_rate[1] = 1;
  EXPECT_THAT(Find(world, kStandard), ElementsAre("INCONCLUSIVE GROUP 0,1"));
}

TEST(Planner, SaysSoWhenOnlyTheWholeGroupFails) {
  EXPECT_THAT(Find(OneHost(), kStandard, FailsIf([](const Group& g) { return g.size() == 8; })),
              ElementsAre("INCONCLUSIVE GROUP 0,1,2,3,4,5,6,7"));
  bool failed = false;
  const auto once = [&](const Group& g) { return g.size() == 8 && !std::exchange(failed, true); };
  EXPECT_THAT(Find(OneHost(), kStandard, FailsIf(once)),
              ElementsAre("FLAKY GROUP 0,1,2,3,4,5,6,7"));
}

TEST(Planner, NarrowsTheWholeGroupDownToAnyLink) {
  for (Unit a = 0; a < 8; ++a) {
    for (Unit b = a + 1; b < 8; ++b) {
      World world = OneHost();
      world.CutLink(a, b);
      EXPECT_THAT(Find(world, kStandard), ElementsAre(absl::StrCat("DEAD LINK ", a, ",", b)));
    }
  }
}

TEST(Planner, NamesACardThatBreaksDuringTheCheck) {
  bool broken = false;
  const auto fails = [&](const Group& group) {
    broken = broken || group.size() == 8;
    return broken && Has(group, 5);
  };
  EXPECT_THAT(Find(OneHost(), kStandard, FailsIf(fails)), ElementsAre("FLAKY CARD 5"));
}

TEST(Planner, TellsACardsOwnPortFromItsHost) {
  World world(Make::kAscend910B, 4, 4);
  const auto port_6 = [](const Group& g) { return Has(g, 6) && g.front() / 4 != g.back() / 4; };
  EXPECT_THAT(Find(world, kStandard, FailsIf(port_6)), ElementsAre("DEAD CARD 6"));
  world.is_cut_off[1] = true;
  EXPECT_THAT(Find(world, kStandard), ElementsAre("DEAD NODE 4,5,6,7"));
}

TEST(Planner, BlamesNoHostForASwitchThatSplitsTheCluster) {
  for (Unit border = 2; border < 15; ++border) {
    World world(Make::kCpu, 16, 1);
    const auto crosses = [=](const Group& g) { return g.front() < border && g.back() >= border; };
    const Outcome outcome = Examine(world, kStandard, FailsIf(crosses));
    EXPECT_FALSE(outcome.findings.empty());
    for (const Finding& finding : outcome.findings)
      EXPECT_NE(finding.kind, v1::FINDING_KIND_NODE) << border;
  }
}

Oracle SlowIf(const std::function<bool(const Group&)>& is_slow) {
  return [=](const Group& group) { return PassesAt(is_slow(group) ? 50 : 100); };
}

TEST(Planner, FindsWhatIsSlow) {
  EXPECT_THAT(Find(OneHost(), kStandard,
                   SlowIf([](auto& g) { return Has(g, 0) || Has(g, 2) || Has(g, 7); })),
              ElementsAre("SLOW CARD 0", "SLOW CARD 2", "SLOW CARD 7"));
  EXPECT_THAT(Find(OneHost(), kFull, SlowIf([](auto& g) { return Has(g, 1) && Has(g, 6); })),
              ElementsAre("SLOW LINK 1,6"));
  EXPECT_THAT(Find(World(Make::kNvidia, 2, 4), kStandard, SlowIf([](auto& g) {
                     return Has(g, 4) || Has(g, 5) || Has(g, 6) || Has(g, 7);
                   })),
              ElementsAre("SLOW NODE 4,5,6,7"));
  for (const uint32_t hosts : {3, 4, 5}) {
    for (Unit slow = 0; slow < hosts; ++slow) {
      EXPECT_THAT(Find(World(Make::kCpu, hosts, 1), kStandard,
                       SlowIf([=](const Group& group) { return Has(group, slow); })),
                  ElementsAre(absl::StrCat("SLOW NODE ", slow)));
    }
  }
}

// Bridges join 0-1, 2-3 and so on, and are ten times as fast as the other paths.
TEST(Planner, ComparesSpeedOnlyWithinALinkClass) {
  std::vector<Host> hosts = OneHost().Describe();
  for (Unit a = 0; a < 8; ++a) {
    for (Unit b = 0; b < 8; ++b) hosts[0].links.push_back(a / 2 == b / 2 ? 1 : 0);
  }
  const auto find = [&](const Options& options, Unit slow) {
    Planner planner(hosts, options);
    for (auto round = planner.NextRound(); !round.empty(); round = planner.NextRound()) {
      std::vector<Result> results;
      for (const auto& [units, unknown] : round) {
        results.push_back(PassesAt((units.front() / 2 == units.back() / 2 ? 100 : 10) *
                                   (Has(units, slow) ? 0.5 : 1)));
      }
      planner.Record(results);
    }
    return Words(planner.Conclude());
  };
  for (const Options& options : {kStandard, kFull}) {
    EXPECT_THAT(find(options, World::kNone), IsEmpty());
    EXPECT_THAT(find(options, 3), ElementsAre("SLOW CARD 3"));
  }
}

// Each result is up to 10 times slower than it could be.
TEST(Planner, TakesNoNoiseForSlowness) {
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const auto noisy = [&](double speed) { return PassesAt(speed * std::pow(0.1, dice.Share())); };
    const World world(Make::kCpu, 4 + seed % 5, 1);
    const Options options{.slow_share = 0.5};
    EXPECT_THAT(Find(world, options, [&](const Group&) { return noisy(100); }), IsEmpty()) << seed;
    EXPECT_THAT(Find(world, options, [&](const Group& g) { return noisy(Has(g, 2) ? 1 : 100); }),
                ElementsAre("SLOW NODE 2"))
        << seed;
  }
}

TEST(Planner, EndsWhateverTheResults) {
  for (int seed = 0; seed < 60; ++seed) {
    World world(static_cast<Make>(seed % 3), 1 + seed % 5, 8, seed);
    const double rate = world.dice.Share();
    const Outcome outcome = Examine(world, seed % 2 == 0 ? kStandard : kFull, [&](const Group& g) {
      if (world.dice.Share() >= (g.size() == 1 ? 0.05 : rate)) return PassesAt(world.dice.Share());
      return Result{static_cast<v1::TestOutcome>(v1::TEST_OUTCOME_ERROR + world.dice.Below(5))};
    });
    EXPECT_FALSE(outcome.broke_rules) << seed;
    for (const Finding& finding : outcome.findings) {
      const auto failed = [&](TestId test) { return !outcome.tests[test].result.passed(); };
      EXPECT_TRUE(finding.verdict == v1::VERDICT_SLOW || std::ranges::any_of(finding.tests, failed))
          << seed << " " << Words({finding})[0];
    }
  }
}

TEST(Planner, NeedsFewRoundsAndTestsFor80000Cards) {
  World world(Make::kNvidia, 10'000, 8);
  world.failure_rate[4242] = 1;
  world.is_cut_off[77] = true;
  world.CutHostLink(1234, 8765);
  const Outcome outcome = Examine(world, kStandard);
  ASSERT_EQ(outcome.findings.size(), 3);
  EXPECT_EQ(outcome.findings[0].kind, v1::FINDING_KIND_NODE);
  EXPECT_EQ(outcome.findings[1].units, Group{4242});
  EXPECT_EQ(outcome.findings[2].kind, v1::FINDING_KIND_LINK);
  EXPECT_LT(outcome.rounds, 60);
  EXPECT_LT(outcome.tests.size(), 2 * world.size());
}

}  // namespace
}  // namespace coord::diagnosis
