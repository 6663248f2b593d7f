#include "coordinator/diagnosis/planner.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

namespace coord::diagnosis {
namespace {

template <typename T>
void Append(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

template <typename T>
void SortUnique(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

void Absorb(Finding& finding, const Finding& other) {
  Append(finding.units, other.units);
  Append(finding.tests, other.tests);
}

}  // namespace

Planner::Planner(std::vector<Host> hosts, const Options& options)
    : layout_(std::move(hosts)), options_(options), alone_(layout_.size()) {}

std::span<const Planner::Test> Planner::NextRound() {
  for (; stage_ != Stage::kDone; EnterNextStage()) {
    std::vector<Group> round = PlanStage();
    if (round.empty()) continue;
    for (Group& units : round) tests_.push_back({std::move(units), {}});
    return std::span(tests_).last(round.size());
  }
  return {};
}

void Planner::Record(std::span<const Result> results) {
  const TestId first = tests_.size() - results.size();
  for (TestId test = first; test < tests_.size(); ++test) {
    tests_[test].result = results[test - first];
    if (stage_ == Stage::kAlone) alone_[tests_[test].units[0]].push_back(test);
  }
  if (stage_ == Stage::kWithinHosts) within_->Record(first, results);
  if (stage_ == Stage::kAcrossHosts) across_->Record(first, results);
  if (stage_ == Stage::kCardByCard) crossing_->Record(first, results);
}

std::vector<Group> Planner::PlanStage() {
  if (stage_ == Stage::kWithinHosts) return within_->NextRound();
  if (stage_ == Stage::kAcrossHosts) return across_->NextRound();
  return stage_ == Stage::kAlone ? PlanAlone() : crossing_->NextRound();
}

void Planner::EnterNextStage() {
  if (stage_ == Stage::kAlone) {
    JudgeAlone();
    stage_ = options_.level == v1::CHECK_LEVEL_QUICK ? Stage::kDone : Stage::kWithinHosts;
    if (stage_ != Stage::kDone) within_ = std::make_unique<Tier>(ShapeWithinHosts(), options_);
  } else if (stage_ == Stage::kWithinHosts) {
    JudgeWithinHosts();
    stage_ = Stage::kAcrossHosts;
    across_ = std::make_unique<Tier>(ShapeAcrossHosts(), options_);
  } else if (stage_ == Stage::kAcrossHosts) {
    JudgeAcrossHosts();
    stage_ = Stage::kCardByCard;
    OpenCrossing();
  } else {
    JudgeCardByCard();
    stage_ = Stage::kDone;
  }
}

std::vector<Group> Planner::PlanAlone() const {
  std::vector<Group> round;
  for (Unit unit = 0; unit < layout_.size(); ++unit) {
    const std::vector<TestId>& tests = alone_[unit];
    if (tests.empty() || (tests.size() == 1 && !tests_[tests[0]].result.passed()))
      round.push_back({unit});
  }
  return round;
}

void Planner::JudgeAlone() {
  const auto passed = [this](Unit unit) { return tests_[alone_[unit].back()].result.passed(); };
  std::set<uint32_t> kinds_that_pass;
  for (Unit unit = 0; unit < layout_.size(); ++unit) {
    if (passed(unit)) kinds_that_pass.insert(layout_.hosts()[layout_.HostOf(unit)].kind);
  }
  for (uint32_t host = 0; host < layout_.hosts().size(); ++host) {
    const Group units = layout_.UnitsOf(host);
    const bool has_cards = !layout_.hosts()[host].cards.empty();
    const bool fails_whole = units.size() > 1 && std::ranges::none_of(units, passed);
    for (const Unit unit : units) {
      if (alone_[unit].size() == 1) continue;
      Finding finding{
          .kind = has_cards && !fails_whole ? v1::FINDING_KIND_CARD : v1::FINDING_KIND_NODE,
          .verdict = passed(unit) ? v1::VERDICT_FLAKY : v1::VERDICT_UNSPECIFIED,
          .units = {unit},
          .tests = alone_[unit]};
      if (!kinds_that_pass.contains(layout_.hosts()[host].kind)) {
        finding.verdict = layout_.size() > 1 ? v1::VERDICT_ENVIRONMENT : v1::VERDICT_INCONCLUSIVE;
      }
      fails_whole&& unit != units[0] ? Absorb(findings_.back(), finding)
                                     : findings_.push_back(std::move(finding));
    }
  }
}

Tier::Shape Planner::ShapeWithinHosts() const {
  Tier::Shape shape{.size = layout_.size(),
                    .classify = [this](Unit a, Unit b) { return layout_.ClassOf(a, b); },
                    .split = [this](const Group& units) { return layout_.LegalGroups(units); },
                    .units =
                        [this](const Group& units) {
                          return layout_.LegalGroups(units)[0] == units ? units : Group();
                        }};
  for (uint32_t host = 0; host < layout_.hosts().size(); ++host) {
    Group units = layout_.UnitsOf(host);
    std::erase_if(units, [this](Unit unit) { return alone_[unit].size() > 1; });
    Append(shape.leagues, layout_.Meshes(units));
    shape.wholes.push_back(std::move(units));
  }
  return shape;
}

void Planner::JudgeWithinHosts() {
  for (Finding& finding : within_->Findings()) {
    const bool is_all = finding.units == layout_.UnitsOf(layout_.HostOf(finding.units[0]));
    if (finding.verdict == v1::VERDICT_SLOW && finding.kind == v1::FINDING_KIND_GROUP && is_all)
      finding.kind = v1::FINDING_KIND_NODE;
    findings_.push_back(std::move(finding));
  }
}

Group Planner::Join(const Members& hosts) const {
  std::vector<const Group*> parts;
  Group all;
  for (const Member host : hosts) {
    parts.push_back(&cores_[host]);
    Append(all, cores_[host]);
  }
  return options_.is_one_job && all.size() == layout_.size() ? all : layout_.Join(parts);
}

// Where hosts must all bring the same cards, those that have lost one may be better left out.
std::vector<Members> Planner::LargestJoinable(const Members& hosts) const {
  std::map<std::vector<uint32_t>, Members> by_cards;
  for (const Member host : hosts) {
    std::vector<uint32_t> indexes;
    for (const Unit unit : cores_[host]) indexes.push_back(layout_.IndexOf(unit));
    by_cards[indexes].push_back(host);
  }
  const Members* best = &hosts;
  size_t most_units = Join(hosts).size();
  for (const auto& [indexes, alike] : by_cards) {
    if (indexes.size() * alike.size() <= most_units || (alike.size() == 1 && most_units > 0))
      continue;
    best = &alike;
    most_units = indexes.size() * alike.size();
  }
  return {*best};
}

Tier::Shape Planner::ShapeAcrossHosts() {
  std::map<uint32_t, Members> by_kind;
  for (uint32_t host = 0; host < layout_.hosts().size(); ++host) {
    cores_.push_back(within_->Core(host));
    if (!cores_[host].empty()) by_kind[layout_.hosts()[host].kind].push_back(host);
  }
  const auto classify = [this](Member a, Member b) -> std::optional<SpeedClass> {
    const Group units = Join({std::min(a, b), std::max(a, b)});
    if (units.empty()) return std::nullopt;
    const Host& one = layout_.hosts()[a];
    const Host& other = layout_.hosts()[b];
    return SpeedClass{std::min(one.model, other.model), std::max(one.model, other.model),
                      one.network_switch == other.network_switch ? 0U : 1U,
                      static_cast<uint32_t>(units.size()),
                      static_cast<uint32_t>(std::min(cores_[a].size(), cores_[b].size()))};
  };
  Tier::Shape shape{.size = layout_.hosts().size(),
                    .classify = classify,
                    .split = [this](const Members& hosts) { return LargestJoinable(hosts); },
                    .units = [this](const Members& hosts) { return Join(hosts); }};
  for (auto& [kind, hosts] : by_kind) shape.leagues.push_back(std::move(hosts));
  shape.wholes = shape.leagues;
  return shape;
}

void Planner::JudgeAcrossHosts() {
  for (Finding& finding : across_->Findings()) {
    if (finding.kind == v1::FINDING_KIND_CARD) finding.kind = v1::FINDING_KIND_NODE;
    for (const Member host : std::exchange(finding.units, {})) Append(finding.units, cores_[host]);
    findings_.push_back(std::move(finding));
  }
}

// Whether single cards of other hosts could say more about it.
bool Planner::IsDoubt(const Finding& finding) const {
  const uint32_t host = layout_.HostOf(finding.units[0]);
  if (alone_[finding.units[0]].size() > 1 || host != layout_.HostOf(finding.units.back()))
    return false;
  if (finding.kind == v1::FINDING_KIND_NODE)
    return finding.verdict == v1::VERDICT_UNSPECIFIED && finding.units.size() > 1;
  return finding.kind == v1::FINDING_KIND_GROUP && !within_->IsProven(finding.units[0]) &&
         tests_[finding.tests[0]].units.size() == 2 &&
         !std::ranges::binary_search(cores_[host], finding.units[0]);
}

void Planner::OpenCrossing() {
  const auto is_doubt = [this](const Finding& finding) { return IsDoubt(finding); };
  std::vector<Crossing::Party> parties(
      std::ranges::any_of(findings_, is_doubt) ? layout_.hosts().size() : 0);
  std::vector<bool> is_blamed(layout_.size());
  for (const Finding& finding : findings_) {
    const uint32_t host = layout_.HostOf(finding.units[0]);
    if (parties.empty() || finding.kind == v1::FINDING_KIND_LINK ||
        layout_.HostOf(finding.units.back()) != host) {
      continue;
    }
    if (IsDoubt(finding)) Append(parties[host].doubted, finding.units);
    if (finding.kind == v1::FINDING_KIND_NODE) parties[host].takes_guests = false;
    for (const Unit unit : finding.units) is_blamed[unit] = true;
  }
  for (uint32_t host = 0; host < parties.size(); ++host) {
    Crossing::Party& party = parties[host];
    party.is_reachable = across_->IsProven(host);
    party.sound = layout_.UnitsOf(host);
    std::erase_if(party.sound, [&](Unit unit) {
      return is_blamed[unit] || !(within_->IsProven(unit) || party.is_reachable);
    });
  }
  crossing_ = std::make_unique<Crossing>(layout_, std::move(parties));
}

// What takes the place of `doubt`, now that its cards have been abroad.
std::vector<Finding> Planner::Resolve(const Finding& doubt) const {
  const auto is_sound = [&](Unit unit) {
    return std::ranges::binary_search(doubt.units, unit) ? crossing_->AnswerFor(unit).passed
                                                         : within_->IsProven(unit);
  };
  const bool is_local = doubt.kind == v1::FINDING_KIND_GROUP;
  std::vector<Finding> findings;
  Finding rest = doubt;
  rest.units.clear();
  Finding sound{.tests = doubt.tests};
  for (const Unit unit : doubt.units) {
    const Crossing::Answer answer = crossing_->AnswerFor(unit);
    Finding blame{.kind = v1::FINDING_KIND_CARD, .units = {unit}, .tests = answer.tests};
    std::set<Unit> witnesses = answer.witnesses;
    for (const TestId test : doubt.tests) {
      const Group& pair = tests_[test].units;
      if (!is_local || !std::ranges::binary_search(pair, unit)) continue;
      const Unit partner = pair[0] == unit ? pair[1] : pair[0];
      if (!is_sound(partner)) continue;
      witnesses.insert(partner);
      blame.tests.push_back(test);
    }
    if (!answer.passed && witnesses.size() >= 2) {
      findings.push_back(std::move(blame));
    } else if (!answer.passed) {
      Absorb(rest, blame);
    } else if (!witnesses.empty()) {
      // It works, and so do some that it fails with.
      blame.units.insert(blame.units.end(), witnesses.begin(), witnesses.end());
      Absorb(sound, blame);
    }
  }
  if (!is_local && findings.empty()) {
    findings.push_back(doubt);
    // Every card works with other hosts, so one of them may be flaky.
    if (rest.units.empty()) findings[0].verdict = v1::VERDICT_INCONCLUSIVE;
  }
  if (!is_local) return findings;

  const uint32_t host = layout_.HostOf(doubt.units[0]);
  if (crossing_->IsCutOff(host) && rest.units == layout_.UnitsOf(host)) {
    rest.kind = v1::FINDING_KIND_NODE;
    rest.verdict = v1::VERDICT_UNSPECIFIED;
  }
  if (!rest.units.empty()) findings.push_back(std::move(rest));
  SortUnique(sound.units);
  std::erase_if(sound.tests, [&](TestId test) {
    return !tests_[test].result.passed() && !std::ranges::includes(sound.units, tests_[test].units);
  });
  sound.kind = sound.units.size() == 2 ? v1::FINDING_KIND_LINK : v1::FINDING_KIND_GROUP;
  // Cards that work with strangers but not with each other are badly set up, as by ACS.
  if (sound.units.size() > 2) sound.verdict = v1::VERDICT_ENVIRONMENT;
  if (!sound.units.empty()) findings.push_back(std::move(sound));
  return findings;
}

void Planner::JudgeCardByCard() {
  for (const Finding& finding : std::exchange(findings_, {}))
    IsDoubt(finding) ? Append(findings_, Resolve(finding)) : findings_.push_back(finding);
}

v1::Verdict Planner::VerdictOn(const Finding& finding) const {
  if (finding.verdict == v1::VERDICT_SLOW || finding.verdict == v1::VERDICT_ENVIRONMENT)
    return finding.verdict;
  std::map<v1::TestOutcome, size_t> counts;
  for (const TestId test : finding.tests) ++counts[tests_[test].result.outcome];
  const size_t errors = counts[v1::TEST_OUTCOME_ERROR];
  const size_t hangs = counts[v1::TEST_OUTCOME_HUNG];
  const size_t faults = errors + hangs + counts[v1::TEST_OUTCOME_WRONG_VALUES];
  const size_t not_set_up = counts[v1::TEST_OUTCOME_NOT_SET_UP];
  // Tests that could not run lead to a member just as failures do, but prove nothing about it.
  if (faults < 2 && not_set_up + counts[v1::TEST_OUTCOME_NOT_RUN] > 0)
    return not_set_up > 0 ? v1::VERDICT_ENVIRONMENT : v1::VERDICT_INCONCLUSIVE;
  if (finding.verdict != v1::VERDICT_UNSPECIFIED) return finding.verdict;
  if (faults > errors + hangs) return v1::VERDICT_WRONG;
  return errors >= hangs ? v1::VERDICT_DEAD : v1::VERDICT_HANGING;
}

std::vector<Finding> Planner::Conclude() const {
  // Kinds of host on which some group has passed: one on one host, and one on several.
  std::set<std::pair<uint32_t, bool>> proven;
  const auto scope_of = [this](const Group& units) {
    const uint32_t host = layout_.HostOf(units[0]);
    return std::pair(layout_.hosts()[host].kind, host != layout_.HostOf(units.back()));
  };
  for (const Test& test : tests_) {
    if (test.units.size() > 1 && test.result.passed()) proven.insert(scope_of(test.units));
  }
  std::vector<Finding> findings;
  std::map<std::pair<uint32_t, bool>, Finding> environments;
  for (Finding finding : findings_) {
    SortUnique(finding.tests);
    finding.verdict = VerdictOn(finding);
    // Between just two, it could be either of them or their link.
    const bool all_fail_alike =
        finding.verdict == v1::VERDICT_INCONCLUSIVE && finding.kind == v1::FINDING_KIND_GROUP &&
        !proven.contains(scope_of(tests_[finding.tests[0]].units)) &&
        std::ranges::any_of(finding.tests, [&](TestId test) {
          return tests_[test].units.size() > 1 && tests_[test].units != finding.units &&
                 tests_[test].result.outcome != v1::TEST_OUTCOME_NOT_RUN;
        });
    if (all_fail_alike || finding.verdict == v1::VERDICT_ENVIRONMENT) {
      Absorb(environments[scope_of(finding.units)], finding);
    } else {
      findings.push_back(std::move(finding));
    }
  }
  for (auto& [scope, finding] : environments) {
    finding.kind = v1::FINDING_KIND_GROUP;
    finding.verdict = v1::VERDICT_ENVIRONMENT;
    SortUnique(finding.units);
    SortUnique(finding.tests);
    findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.verdict >= v1::VERDICT_INCONCLUSIVE, finding.units[0]);
  });
  return findings;
}

}  // namespace coord::diagnosis
