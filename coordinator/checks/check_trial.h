#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "common/probe/transcript.h"
#include "coord/v1/check.pb.h"
#include "coordinator/run/errand.h"

namespace coord {

// One test of a check, run as an errand. Destroying it kills the test.
class Trial {
 public:
  using Libraries = google::protobuf::RepeatedPtrField<v1::ProbeLibrary>;
  // Called once, on a later turn of the loop. It may destroy the trial.
  using Done = std::function<void(v1::CheckTest, Libraries)>;

  // `test` has its members, on which `order`'s request is run. That is coord-probe, or else the
  // user's own test, which passes by its exit status and by the table of nccl-tests if it has one.
  Trial(const Services& services, v1::CheckTest test, Errand::Order order, Done done);

 private:
  void OnOutput(const v1::OutputBatch& batch);
  void OnEnd(const absl::StatusOr<v1::Job>& job);
  void JudgeUnplaced(const absl::Status& why);
  bool JudgeLaunch(const v1::Job& job);
  void JudgeProbes(const v1::Job& job, const v1::ProbeResult& result);
  void JudgeOwnTest(const v1::Job& job);
  void KeepOutput(const v1::ProbeResult& result);
  void Conclude(v1::TestOutcome outcome, absl::string_view summary);
  std::string PlaceOfRank(uint32_t rank) const;
  // A host that has gone, or a card that has been lost, since the check began.
  std::optional<std::string> Casualty() const;

  const Services& services_;
  v1::CheckTest test_;
  const bool is_probe_;
  const Done done_;
  probe::Transcript transcript_;
  std::string table_;  // The end of rank 0's standard output.
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::optional<Errand> errand_;
};

// How many ranks a test has.
uint32_t RanksOf(const v1::CheckTest& test);

}  // namespace coord
