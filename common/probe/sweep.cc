#include "common/probe/sweep.h"

#include <algorithm>

#include "common/os/file.h"
#include "common/text/enum_label.h"
#include "common/time/time.h"

namespace coord::probe {
namespace {

// A tenth of what gigabit Ethernet carries: slower than this, a test counts as hung.
constexpr double kSlowestBytesPerSecond = 12.5e6;
constexpr absl::Duration kMeetingTimePerRank = absl::Milliseconds(50);
constexpr uint64_t kShareAlignment = 16 / sizeof(float);

double BusFactor(v1::Collective collective, double ranks) {
  switch (collective) {
    case v1::COLLECTIVE_ALL_REDUCE:
      return 2 * (ranks - 1) / ranks;
    case v1::COLLECTIVE_BROADCAST:
    case v1::COLLECTIVE_SENDRECV:
      return 1;
    default:
      return (ranks - 1) / ranks;
  }
}

}  // namespace

std::string NameOf(v1::Collective collective) {
  return EnumLabel(v1::Collective_Name(collective), "COLLECTIVE_");
}

std::string NameOf(v1::ProbeBackend backend) {
  return EnumLabel(v1::ProbeBackend_Name(backend), "PROBE_BACKEND_");
}

v1::ProbeBackend BackendFor(v1::Vendor vendor) {
  if (vendor == v1::VENDOR_NVIDIA) return v1::PROBE_BACKEND_NCCL;
  return vendor == v1::VENDOR_ASCEND ? v1::PROBE_BACKEND_HCCL : v1::PROBE_BACKEND_GLOO;
}

v1::Sweep WithDefaults(v1::Sweep sweep, const v1::Sweep& defaults) {
  if (sweep.collectives().empty()) *sweep.mutable_collectives() = defaults.collectives();
  // A default gives way to the other bound, if that was said.
  if (sweep.max_bytes() == 0)
    sweep.set_max_bytes(std::max(defaults.max_bytes(), sweep.min_bytes()));
  if (sweep.min_bytes() == 0)
    sweep.set_min_bytes(std::min(defaults.min_bytes(), sweep.max_bytes()));
  if (sweep.factor() == 0) sweep.set_factor(defaults.factor());
  if (sweep.iterations() == 0) sweep.set_iterations(defaults.iterations());
  if (!sweep.has_timeout() && defaults.has_timeout()) *sweep.mutable_timeout() = defaults.timeout();
  if (defaults.skip_in_place()) sweep.set_skip_in_place(true);
  return sweep;
}

v1::Sweep DefaultSweep(v1::ProbeBackend backend) {
  const bool on_cpus = backend == v1::PROBE_BACKEND_GLOO;
  v1::Sweep sweep;
  for (int collective = v1::COLLECTIVE_ALL_REDUCE; collective <= v1::Collective_MAX; ++collective)
    sweep.add_collectives(static_cast<v1::Collective>(collective));
  sweep.set_min_bytes(on_cpus ? 64 * kKiB : kMiB);
  sweep.set_max_bytes(on_cpus ? 16 * kMiB : 1024 * kMiB);
  sweep.set_factor(2);
  sweep.set_iterations(on_cpus ? 5 : 20);
  sweep.mutable_timeout()->set_seconds(on_cpus ? 20 : 60);
  return sweep;
}

std::vector<uint64_t> Sizes(const v1::Sweep& sweep) {
  std::vector<uint64_t> sizes = {sweep.min_bytes()};
  while (sizes.back() <= sweep.max_bytes() / sweep.factor())
    sizes.push_back(sizes.back() * sweep.factor());
  return sizes;
}

Shape ShapeOf(v1::Collective collective, uint64_t size, uint32_t ranks) {
  const uint64_t whole = std::max<uint64_t>(size / sizeof(float), 1);
  const uint64_t share = std::max<uint64_t>(whole / ranks / kShareAlignment, 1) * kShareAlignment;
  switch (collective) {
    case v1::COLLECTIVE_ALL_GATHER:
      return {.count = share, .input = share, .output = share * ranks};
    case v1::COLLECTIVE_REDUCE_SCATTER:
      return {.count = share, .input = share * ranks, .output = share};
    case v1::COLLECTIVE_ALLTOALL:
      return {.count = share, .input = share * ranks, .output = share * ranks};
    default:
      return {.count = whole, .input = whole, .output = whole};
  }
}

bool WorksInPlace(v1::Collective collective) {
  return collective != v1::COLLECTIVE_ALLTOALL && collective != v1::COLLECTIVE_SENDRECV;
}

v1::SweepTiming TimingOf(v1::Collective collective, uint64_t bytes, uint32_t ranks,
                         double time_us) {
  v1::SweepTiming timing;
  timing.set_time_us(time_us);
  if (time_us > 0) timing.set_algbw(static_cast<double>(bytes) / time_us / 1e3);
  timing.set_busbw(timing.algbw() * BusFactor(collective, ranks));
  return timing;
}

absl::Duration StepDeadline(const v1::Sweep& sweep, uint64_t bytes) {
  return FromProto(sweep.timeout()) +
         absl::Seconds(static_cast<double>(bytes) / kSlowestBytesPerSecond);
}

absl::Duration MeetingDeadline(const v1::Sweep& sweep, uint32_t ranks) {
  return FromProto(sweep.timeout()) * 1.25 + ranks * kMeetingTimePerRank;
}

absl::Duration TestDeadline(const v1::Sweep& sweep, uint32_t ranks) {
  // One step may use up its time, after a start that used up its own; all data moves slowly.
  uint64_t bytes = 0;
  for (const uint64_t size : Sizes(sweep)) bytes += size;
  const int64_t calls = int64_t{sweep.collectives_size()} * (sweep.skip_in_place() ? 1 : 2) *
                        (sweep.iterations() + int64_t{1});
  return 2 * MeetingDeadline(sweep, ranks) + FromProto(sweep.timeout()) +
         calls * absl::Seconds(static_cast<double>(bytes) / kSlowestBytesPerSecond);
}

}  // namespace coord::probe
