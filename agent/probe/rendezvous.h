#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/probe/place.h"
#include "agent/probe/watchdog.h"
#include "common/os/fd.h"

namespace coord::probe {

// A connection from each rank to rank 0, for what a library needs before it has its own.
// These calls block; the watchdog is told whom they wait for.
class Rendezvous {
 public:
  using Parcels = std::map<uint32_t, std::string>;

  Rendezvous(const Place& place, Watchdog& watchdog) : place_(place), watchdog_(watchdog) {}

  // Rank 0 admits only those who know the run's id.
  absl::Status Join();

  // All ranks call it together. It takes parcels by receiver, and returns them by sender.
  absl::StatusOr<Parcels> Exchange(const Parcels& parcels);
  // Gives every rank the `bytes` of rank 0.
  absl::Status Share(void* bytes, size_t size);
  absl::Status Meet() { return Exchange({}).status(); }

 private:
  absl::Status Admit();
  absl::Status Dial();
  absl::Status Send(uint32_t peer, const Parcels& parcels);
  absl::StatusOr<Parcels> Receive(uint32_t peer);

  const Place& place_;
  Watchdog& watchdog_;
  std::vector<Fd> peers_;  // By rank. The others have only rank 0.
};

}  // namespace coord::probe
