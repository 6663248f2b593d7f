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
  void Declare(Flags& flags, bool takes_ranks);

  // Connects the session. The request runs coord-probe with the sweep as far as the user gave it.
  absl::StatusOr<v1::LaunchRequest> Connect(Context& context);

  const SweepOptions& sweep() const { return sweep_; }

 private:
  JobOptions job_;
  RemoteOptions remote_;
  SweepOptions sweep_;
};

}  // namespace coord::cli
