#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "coord/v1/timeline.pb.h"

namespace coord::trace {

// The "traceName" of a timeline that is written as a trace, by which it is known again.
inline constexpr char kOwnTraceName[] = "coordctl timeline";

// For matching a trace to its host, whose name a profiler may spell in another way.
std::string ShortHostName(const std::string& name);

struct HostTraces {
  std::string host;             // Empty to go by what each trace says.
  int64_t clock_offset_ns = 0;  // How far the host's clock is ahead; it is taken off every time.
  v1::ReducedTraces traces;
};

// Gathers each rank's files into one row, and works out where the time went. A file that several
// hosts report, from a shared file system, counts once: for the host that it names, or else the
// first.
v1::Timeline BuildTimeline(std::vector<HostTraces> hosts);

}  // namespace coord::trace
