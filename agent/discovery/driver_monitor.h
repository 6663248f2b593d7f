#pragma once

#include <map>
#include <memory>
#include <string>

#include "agent/discovery/discovery.h"
#include "agent/discovery/worker_process.h"
#include "common/hardware/merge.h"
#include "common/health/problem.h"

namespace coord::discovery {

// Samples one vendor's cards through a long-lived worker.
//
// Each request is about one card, so a hang or a crash names its culprit. That request is then
// left out, and a new worker serves the others. It is retried in a process of its own that nobody
// waits for, and only once the last such process is gone.
class DriverMonitor {
 public:
  // `options` must outlive this.
  DriverMonitor(v1::Vendor vendor, const DiscoveryOptions& options, int stop);

  // Its `health` is what holds now. With `thorough`, that is read even if it is not due.
  Picture Sample(bool thorough);

  // The Xids that NVML has reported since the last call, each with its card's bus id.
  HealthProblems TakeEvents() { return std::exchange(events_, {}); }

  v1::Vendor vendor() const { return vendor_; }
  std::chrono::milliseconds interval() const;

  // Why the driver could not list its cards. NotFound: it is not installed.
  const absl::Status& listing_status() const { return listing_status_; }

 private:
  struct Fault {
    absl::Status reason;
    std::unique_ptr<WorkerProcess> process;  // The one that failed, or the retry.
    std::chrono::milliseconds pause;
    Clock::time_point retry_at;
  };

  struct Slot {
    v1::Card ids;        // As listed.
    v1::Topology known;  // The card's latest description, and the problems with it.
    HealthProblems conditions;
    Clock::time_point examine_at;
    bool listed = true;
    bool described = false;
    bool failing = false;  // A card that we may not open is not.
  };

  std::unique_ptr<WorkerProcess> StartProcess() const;
  absl::Status EnsureWorker();
  absl::StatusOr<v1::Topology> Ask(const std::string& subject, Request request,
                                   const v1::Topology& about);
  absl::Status CheckRecovery(const std::string& subject, Request request,
                             const v1::Topology& about);
  absl::StatusOr<v1::Topology> AskWorker(const std::string& subject, Request request,
                                         const v1::Topology& about);
  void AdoptListing();
  void ForgetDescriptions();
  absl::Status SampleCard(Slot& slot, bool thorough);
  void Examine(Slot& slot);
  void AddLinks(v1::Topology& picture);

  const v1::Vendor vendor_;
  const DiscoveryOptions& options_;
  const int stop_;
  std::string source_;  // The library or tool that answers.
  std::unique_ptr<WorkerProcess> worker_;
  absl::Status listing_status_;
  v1::Topology listing_;
  std::string adopted_listing_;
  std::map<uint32_t, Slot> slots_;
  std::map<std::string, Fault> faults_;  // By subject.
  std::vector<uint32_t> linked_cards_;
  v1::Topology links_;
  HealthProblems events_;
  uint64_t rounds_ = 0;
};

}  // namespace coord::discovery
