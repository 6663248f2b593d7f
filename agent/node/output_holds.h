#pragma once

#include <chrono>
#include <map>
#include <string>

#include "coord/v1/task.pb.h"

namespace coord::agent {

// Keeps output from retention for a lossless reader that is not there, but may soon be. Ranks can
// be waiting meanwhile, so every hold runs out.
class OutputHolds {
 public:
  // A launch asks for a task's output only once it has heard that there is some.
  void AwaitFirstReader(const std::string& run_id);
  // `unreceived` is what a reader had not confirmed when its connection broke.
  void AwaitReturn(const std::string& run_id, const v1::OutputQuery& unreceived);
  void Release(const std::string& run_id) { holds_.erase(run_id); }

  // No reader can come while this is so, and the first gets as long as one that must return.
  void SetCutOff(bool cut_off);

  void DropExpired();
  uint64_t NeededFrom(const std::string& run_id, uint32_t rank) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Hold {
    v1::OutputQuery unreceived;
    Clock::time_point until;
  };

  std::map<std::string, Hold> holds_;
  bool cut_off_ = false;
};

}  // namespace coord::agent
