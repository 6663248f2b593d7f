#pragma once

#include <memory>
#include <span>
#include <vector>

#include "coordinator/diagnosis/crossing.h"
#include "coordinator/diagnosis/layout.h"
#include "coordinator/diagnosis/tier.h"

namespace coord::diagnosis {

// From the results so far to the next round of tests, and in the end to findings. It does no I/O
// and draws no lots. docs/check.md describes the method.
class Planner {
 public:
  enum class Stage { kAlone, kWithinHosts, kAcrossHosts, kCardByCard, kDone };
  struct Test {
    Group units;
    Result result;
  };

  Planner(std::vector<Host> hosts, const Options& options);
  Planner(const Planner&) = delete;

  const Layout& layout() const { return layout_; }
  Stage stage() const { return stage_; }
  const std::vector<Test>& tests() const { return tests_; }

  // Tests that share no unit, or none when it is done. They are the last of tests().
  std::span<const Test> NextRound();
  // One for each test of that round.
  void Record(std::span<const Result> results);

  // Once it is done.
  std::vector<Finding> Conclude() const;

 private:
  std::vector<Group> PlanStage();
  void EnterNextStage();
  std::vector<Group> PlanAlone() const;
  Tier::Shape ShapeWithinHosts() const;
  Tier::Shape ShapeAcrossHosts();
  Group Join(const Members& hosts) const;
  std::vector<Members> LargestJoinable(const Members& hosts) const;
  void OpenCrossing();

  void JudgeAlone();
  void JudgeWithinHosts();
  void JudgeAcrossHosts();
  void JudgeCardByCard();
  std::vector<Finding> Resolve(const Finding& doubt) const;
  bool IsDoubt(const Finding& finding) const;
  v1::Verdict VerdictOn(const Finding& finding) const;

  const Layout layout_;
  const Options options_;
  Stage stage_ = Stage::kAlone;
  std::vector<Test> tests_;
  std::vector<std::vector<TestId>> alone_;  // By unit.
  std::unique_ptr<Tier> within_;
  std::vector<Group> cores_;  // By host: the cards that stand for it among hosts.
  std::unique_ptr<Tier> across_;
  std::unique_ptr<Crossing> crossing_;
  std::vector<Finding> findings_;
};

}  // namespace coord::diagnosis
