// The command line of coord-probe, whose flags for the sweep are also those of bench and check.
#pragma once

#include "common/flags/flags.h"
#include "coord/v1/probe.pb.h"
#include "coord/v1/task.pb.h"

namespace coord::probe {

struct Order {
  v1::ProbeBackend backend = v1::PROBE_BACKEND_UNSPECIFIED;
  v1::Sweep sweep;         // What it leaves unsaid is the back end's default.
  bool load_only = false;  // Name the libraries, or what is missing; touch no card and no peer.
};

// Adds --collectives, -b, --max-bytes, --step-factor, --iterations, --no-in-place and --timeout.
void DeclareSweep(Flags& flags, v1::Sweep& sweep);
// For what no one flag can tell.
absl::Status CheckSweep(const v1::Sweep& sweep);

void DeclareOrder(Flags& flags, Order& order);

// Makes coord-probe the command of `program`.
void SetCommand(const Order& order, v1::Program& program);

}  // namespace coord::probe
