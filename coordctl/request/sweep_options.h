#pragma once

#include "common/probe/arguments.h"

namespace coord::cli {

// The flags with which `bench` and `check` shape a sweep.
class SweepOptions {
 public:
  void Declare(Flags& flags) { probe::DeclareSweep(flags, sweep_); }

  // Only what the user said; probe::WithDefaults completes it.
  absl::StatusOr<v1::Sweep> Said() const {
    RETURN_IF_ERROR(probe::CheckSweep(sweep_));
    return sweep_;
  }

 private:
  v1::Sweep sweep_;
};

}  // namespace coord::cli
