#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace coord {

// Nanoseconds since the Unix epoch. Abseil's clock is cheaper, but it interpolates, so that the
// readings of two processes cannot be compared closely.
inline int64_t WallNanos() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Nanoseconds since boot. It never jumps, and goes on while the host is suspended.
inline int64_t UptimeNanos() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

// One instant by both clocks.
struct ClockReading {
  int64_t wall_ns = 0;
  int64_t uptime_ns = 0;
};

inline ClockReading ReadClocks() {
  // Again, if the thread was put aside between the two.
  constexpr int64_t kLongestReadingNs = 20'000;
  for (int tries = 1;; ++tries) {
    const int64_t before = UptimeNanos();
    const ClockReading reading{WallNanos(), UptimeNanos()};
    if (reading.uptime_ns - before <= kLongestReadingNs || tries == 3) return reading;
  }
}

}  // namespace coord
