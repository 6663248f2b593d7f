#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/health/conditions.h"
#include "agent/health/log_follower.h"

namespace coord::health {

// Makes Topology.health from the drivers' samples and events, the kernel log, and the past.
class HostHealth {
 public:
  struct Options {
    std::string kernel_log;
    std::string pci_devices;
    Clock::duration repeat_interval;  // How often mere repeats of an Xid are reported.
  };

  explicit HostHealth(Options options) : options_(std::move(options)), log_(options_.kernel_log) {}

  // Takes NVML's `events` and the kernel log's new lines. True if there is news to report, which
  // with `eagerly` includes repeats.
  bool PollXids(const HealthProblems& events, bool eagerly);

  // When time alone changes what Annotate says.
  Clock::time_point next_change() const { return conditions_.next_change(); }

  // `host.health` comes with what the drivers show now, each card by its index alone. Also gives
  // lost cards their names back, and marks those that the driver had dropped before.
  void Annotate(v1::Topology& host);

 private:
  using Slot = std::pair<std::string, uint32_t>;  // Bus id and chip.

  void RestoreNames(v1::Topology& host);
  void MarkDroppedCards(v1::Topology& host) const;
  std::string WhyDropped(const v1::Card& card, const v1::Topology& host) const;
  HealthProblems Sift(const v1::Topology& host);
  void AddXids(v1::Topology& host) const;

  const Options options_;
  LogFollower log_;
  absl::Status log_status_;
  XidLedger ledger_;
  HealthProblems xids_;  // The ledger as it was last reported.
  uint64_t reported_news_ = 0;
  uint64_t reported_changes_ = 0;
  Clock::time_point next_repeat_;
  Conditions conditions_;
  std::map<Slot, v1::CardIdentity> known_;  // The cards that this agent has had.
  std::set<std::string> seen_working_;      // The network faults that some chip has been without.
};

}  // namespace coord::health
