#pragma once

#include <cstdint>
#include <vector>

#include "common/os/clock.h"
#include "coord/v1/agent_service.pb.h"

namespace coord {

struct ClockOffset {
  // What to add to a time on the node's wall clock to get ours. It is 0 unless the two surely
  // differ: clocks that are kept in step at all agree more closely than a busy host can measure.
  int64_t ns = 0;
  int64_t uncertainty_ns = 0;  // The truth is no further than this from `ns`.
};

// A time from a node's message, on our clock. 0 stands for never, and stays.
inline int64_t OnOurClock(int64_t time_ns, int64_t offset_ns) {
  return time_ns == 0 ? 0 : time_ns + offset_ns;
}

// Measures a node's clock against ours. Round trips compare the hosts' uptimes, which never jump,
// and each wall clock is tied to its uptime afresh. So a jump of ours counts at once, and one of
// the node's with its next message.
class NodeClock {
 public:
  void Observe(const v1::AgentMessage& message, int64_t uptime_ns);
  ClockOffset Offset(ClockReading now) const;

 private:
  // How far our uptime is ahead of the node's.
  struct Sample {
    int64_t ErrorAt(int64_t uptime_ns) const;

    int64_t lead_ns = 0;
    int64_t error_ns = 0;
    int64_t taken_ns = 0;
  };

  std::vector<Sample> samples_;  // Oldest first.
  bool guessed_ = false;         // The only sample is no round trip.
  int64_t node_boot_ns_ = 0;     // By its wall clock.
};

}  // namespace coord
