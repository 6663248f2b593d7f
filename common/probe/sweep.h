// The arithmetic of a sweep: its sizes, nccl-tests' formulas, and its deadlines.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "coord/v1/hardware.pb.h"
#include "coord/v1/probe.pb.h"

namespace coord::probe {

// As nccl-tests spells it: "all_reduce".
std::string NameOf(v1::Collective collective);
// "nccl".
std::string NameOf(v1::ProbeBackend backend);

// For ranks that have cards of `vendor`.
v1::ProbeBackend BackendFor(v1::Vendor vendor);

// Fills in what `sweep` leaves unsaid. The functions below take a sweep that is complete.
v1::Sweep WithDefaults(v1::Sweep sweep, const v1::Sweep& defaults);
// All six collectives: from 1 MiB to 1 GiB on cards, and from 64 KiB to 16 MiB on CPUs.
v1::Sweep DefaultSweep(v1::ProbeBackend backend);

std::vector<uint64_t> Sizes(const v1::Sweep& sweep);

// One call of a collective, in floats.
struct Shape {
  uint64_t count = 0;  // As the library is told: one rank's share, if the data is shared out.
  uint64_t input = 0;
  uint64_t output = 0;

  // The "size" of nccl-tests.
  uint64_t bytes() const { return sizeof(float) * (input > output ? input : output); }
};

// The largest call within `size` bytes, but never an empty one, which would test nothing.
Shape ShapeOf(v1::Collective collective, uint64_t size, uint32_t ranks);

// Whether the input and the output may be one buffer.
bool WorksInPlace(v1::Collective collective);

// The bandwidths of calls that take `time_us` each.
v1::SweepTiming TimingOf(v1::Collective collective, uint64_t bytes, uint32_t ranks, double time_us);

// For a step that moves `bytes` in all.
absl::Duration StepDeadline(const v1::Sweep& sweep, uint64_t bytes);
// For a step that waits for all the ranks. It outlasts one that a rank takes alone, so that a rank
// which hangs there reports before its peers do.
absl::Duration MeetingDeadline(const v1::Sweep& sweep, uint32_t ranks);
// For the job, in case every rank is frozen: the probes' own deadlines end it sooner.
absl::Duration TestDeadline(const v1::Sweep& sweep, uint32_t ranks);

}  // namespace coord::probe
