#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "common/os/fd.h"
#include "common/status/status.h"

namespace coord::agent {

// TCP ports that are set aside before any job asks, so that a launch needs no round trip for one.
// Each is bound but not listening, with SO_REUSEADDR: the kernel hands it to no one else, yet the
// rank that is told of it can listen there.
class PortPool {
 public:
  explicit PortPool(size_t size) : size_(size) {}

  void GrowTo(size_t size) { size_ = std::max(size_, size); }

  void Refill();

  // The ports that have been added since the last call.
  std::vector<uint32_t> Offer() { return std::exchange(unoffered_, {}); }

  // For a new connection: a lost order may hold any of the old ports, so none is offered again.
  void Renew();

  // Holds `port` for as long as the result is open. It need not be from this pool.
  absl::StatusOr<Fd> Take(uint32_t port);

  // For a port that was planned for a task which will never take it. The coordinator no longer
  // counts it, so it must make room for another.
  void Drop(uint32_t port) { sockets_.erase(port); }

 private:
  size_t size_;
  std::map<uint32_t, Fd> sockets_;
  std::vector<uint32_t> unoffered_;
};

}  // namespace coord::agent
