#include "coordinator/diagnosis/tier.h"

#include <algorithm>

namespace coord::diagnosis {
namespace {

constexpr int kUnionRounds = 3;
// After this many of one whole, the fault is too widespread for naming links one by one.
constexpr size_t kMostSearches = 6;

}  // namespace

std::vector<Members> Tier::Search::NextRound() const {
  if (state == State::kUntested || step == kUnionRounds) return {suspects};
  const auto join = [this](size_t one, size_t other) {
    Members joined;
    for (size_t i = 0; i < suspects.size(); ++i) {
      const size_t quarter = i * 4 / suspects.size();
      if (quarter == one || quarter == other) joined.push_back(suspects[i]);
    }
    return joined;
  };
  return {join(0, step + 1), join(step == 0 ? 2 : 1, step == 2 ? 2 : 3)};
}

Tier::Tier(Shape shape, const Options& options)
    : shape_(std::move(shape)),
      pairing_(shape_.size, shape_.leagues, shape_.classify, options),
      wholes_(shape_.wholes.size()) {}

std::vector<Group> Tier::NextRound() {
  planned_.clear();
  for (const auto& [a, b] : pairing_.NextRound()) planned_.push_back({{a, b}});
  if (planned_.empty()) {
    if (!std::exchange(is_regrouped_, true)) Regroup();
    for (Whole& whole : wholes_) PlanGroups(whole);
  }
  std::vector<Group> round;
  round.reserve(planned_.size());
  for (const Planned& test : planned_) round.push_back(shape_.units(test.members));
  return round;
}

void Tier::Regroup() {
  std::vector<bool> is_out(shape_.size);
  std::vector<Finding> findings = pairing_.Findings();
  // It is enough to leave out one end of a link, and that may be out already.
  std::ranges::stable_sort(
      findings, {}, [](const Finding& finding) { return finding.kind == v1::FINDING_KIND_LINK; });
  for (const Finding& finding : findings) {
    if (finding.kind != v1::FINDING_KIND_LINK) {
      for (const Member member : finding.units) is_out[member] = true;
    } else if (!is_out[finding.units[0]]) {
      is_out[finding.units[1]] = true;
    }
  }
  for (size_t i = 0; i < wholes_.size(); ++i) {
    Members survivors = shape_.wholes[i];
    std::erase_if(survivors, [&](Member member) { return is_out[member]; });
    wholes_[i].groups = survivors.empty() ? std::vector<Members>() : shape_.split(survivors);
  }
}

void Tier::PlanGroups(Whole& whole) {
  using State = Search::State;
  whole.core.clear();
  for (const Members& group : whole.groups) {
    Search& search = whole.searches.try_emplace(group, Search{.suspects = group}).first->second;
    if (group.size() == 1 || (group.size() == 2 && pairing_.HaveMet(group[0], group[1])))
      search.state = State::kPassed;
    if (search.state == State::kPassed && group.size() > whole.core.size()) whole.core = group;
    if (search.state == State::kNarrowing && whole.searches.size() > kMostSearches)
      search.state = State::kInconclusive;
    for (const size_t before = planned_.size();
         search.state <= State::kNarrowing && planned_.size() == before; ++search.step) {
      for (Members& members : search.NextRound()) {
        if (members.size() > 1 && !shape_.units(members).empty())
          planned_.push_back({std::move(members), &search});
      }
      if (search.step == kUnionRounds && planned_.size() == before)
        search.state = State::kInconclusive;
    }
  }
}

void Tier::Record(TestId first, std::span<const Result> results) {
  using State = Search::State;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [members, search] = planned_[i];
    const TestId test = first + i;
    if (members.size() == 2) {
      pairing_.Record({members[0], members[1]}, test, results[i]);
      is_regrouped_ = false;
    }
    if (search == nullptr) continue;
    search->tests.push_back(test);
    const bool is_repeat = search->step > kUnionRounds;
    if (results[i].passed()) {
      if (search->state == State::kUntested) search->state = State::kPassed;
      if (is_repeat) search->state = State::kFlaky;
    } else if (is_repeat) {
      search->state = State::kInconclusive;
    } else if (search->state != State::kFoundPair) {
      search->state = members.size() == 2 ? State::kFoundPair : State::kNarrowing;
      search->suspects = members;
      search->step = 0;
    }
  }
}

std::vector<Finding> Tier::Findings() const {
  std::vector<Finding> findings = pairing_.Findings();
  for (const Whole& whole : wholes_) {
    for (const Members& group : whole.groups) {
      const Search& search = whole.searches.at(group);
      if (search.state == Search::State::kPassed) continue;
      findings.push_back({.kind = v1::FINDING_KIND_GROUP,
                          .verdict = search.state == Search::State::kFlaky
                                         ? v1::VERDICT_FLAKY
                                         : v1::VERDICT_INCONCLUSIVE,
                          .units = search.suspects,
                          .tests = search.tests});
    }
  }
  return findings;
}

}  // namespace coord::diagnosis
