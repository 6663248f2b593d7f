#pragma once

#include <chrono>
#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "common/tls/identity.h"

namespace coord::rpc {

// How much of a server one caller may have.
struct Limits {
  size_t request_bytes;  // Of a call's first message.
  size_t open_calls;
  size_t open_bytes;  // Of the open calls' requests together.
  double calls_per_second;
  double burst;
};

Limits LimitsOf(Role role);

// What one caller has used of its limits. It reads no clock.
class Allowance {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  Allowance(std::string caller, const Limits& limits, Instant now)
      : caller_(std::move(caller)), limits_(limits), credit_(limits.burst), credited_at_(now) {}

  // Both take nothing if they refuse, with ResourceExhausted where waiting will help.
  absl::Status OpenCall(Instant now);
  absl::Status TakeRequest(size_t bytes);
  void CloseCall(size_t request_bytes);

  // A call counts once more for each millisecond that it keeps the server busy.
  void Charge(std::chrono::duration<double, std::milli> work) { credit_ -= work.count(); }

 private:
  const std::string caller_;
  const Limits limits_;
  size_t open_calls_ = 0;
  size_t open_bytes_ = 0;
  double credit_;  // In calls.
  Instant credited_at_;
};

}  // namespace coord::rpc
