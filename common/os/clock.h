#pragma once

#include <chrono>
#include <cstdint>

namespace coord {

// Nanoseconds since the Unix epoch. Abseil's clock is cheaper, but it interpolates, so that the
// readings of two processes cannot be compared closely.
inline int64_t WallNanos() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace coord
