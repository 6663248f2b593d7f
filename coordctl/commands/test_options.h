#pragma once

#include "coordctl/commands/command.h"
#include "coordctl/commands/remote_options.h"
#include "coordctl/request/job_options.h"
#include "coordctl/request/sweep_options.h"

namespace coord::cli {

// What `bench` and `check` share with `launch`: which hardware, how to reach it, and in which
// environment to test it.
class TestOptions {
 public:
  // `takes_ranks`: the user also says how many nodes and ranks, and how they are bound.
  // Otherwise the user may give a test of their own.
  void Declare(Flags& flags, bool takes_ranks);

  // Connects the session. The request runs the user's own test, or else coord-probe with the sweep
  // as far as the user gave it.
  absl::StatusOr<v1::LaunchRequest> Connect(Context& context);

  const SweepOptions& sweep() const { return sweep_; }
  bool has_own_test() const { return !own_test_.empty(); }

 private:
  JobOptions job_;
  RemoteOptions remote_;
  SweepOptions sweep_;
  std::vector<std::string> own_test_;
};

}  // namespace coord::cli
