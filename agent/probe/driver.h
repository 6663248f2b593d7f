#pragma once

#include "agent/probe/backend.h"
#include "agent/probe/watchdog.h"

namespace coord::probe {

// Takes one rank through a complete `sweep`, and emits a row for each size. Wrong values are told
// to the watchdog and do not end the sweep, so that the peers' reports stay their own.
absl::Status RunSweep(const v1::Sweep& sweep, const Place& place, Backend& backend,
                      Watchdog& watchdog);

}  // namespace coord::probe
