#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/types/span.h"
#include "coord/v1/hardware.pb.h"

namespace coord::agent {

// What discovery last saw, less the processes of tasks that have ended since.
class HardwareView {
 public:
  void Update(v1::Topology topology, std::chrono::steady_clock::time_point sampled_since);

  // A task on `cards` has just ended. Returns whether Current() may have changed.
  bool Release(absl::Span<const uint32_t> cards);

  std::optional<v1::Topology> Current() const;

 private:
  std::optional<v1::Topology> sample_;
  std::chrono::steady_clock::time_point sampled_since_;
  std::set<std::string> own_bus_ids_;
  std::map<uint32_t, std::chrono::steady_clock::time_point> released_at_;
};

}  // namespace coord::agent
