#include "agent/discovery/discovery.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>

#include <algorithm>
#include <map>

#include "agent/discovery/driver_monitor.h"
#include "agent/discovery/installed.h"
#include "agent/health/host_health.h"
#include "common/hardware/identity.h"
#include "common/hardware/merge.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord {
namespace {

using discovery::Clock;
using discovery::DriverMonitor;

// What costs only system calls.
v1::Topology BareHost() {
  v1::Topology host;
  utsname names{};
  uname(&names);
  host.set_name(Printable(names.nodename));
  host.set_architecture(names.machine);
  cpu_set_t mask[16] = {};  // One holds 1,024 CPUs.
  sched_getaffinity(getpid(), sizeof mask, mask);
  IndexList cpus;
  for (uint32_t cpu = 0; cpu < 8 * sizeof mask; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask)) cpus.push_back(cpu);
  }
  host.set_allowed_cpus(FormatIndexList(cpus));
  return host;
}

bool IsHangOrCrash(const absl::Status& status) {
  return absl::IsDeadlineExceeded(status) || absl::IsAborted(status);
}

// The host's picture, kept up to date. hwloc is asked once; each driver has its own interval.
class HostSampler {
 public:
  HostSampler(DiscoveryOptions options, int stop)
      : options_(std::move(options)),
        stop_(stop),
        health_({.kernel_log = options_.kernel_log.empty() ? "/dev/kmsg" : options_.kernel_log,
                 .pci_devices = options_.pci_devices,
                 .repeat_interval = 3 * options_.health_interval}) {
    options_.environment = discovery::WithDriverPaths(std::move(options_.environment));
    bus_ = {"hwloc", BareHost()};
    const std::vector<v1::Vendor> installed = discovery::InstalledVendors(options_.environment);
    if (installed.empty() && options_.only_if_cards) return;

    discovery::WorkerProcess hwloc({options_.worker, "host"}, options_.environment, stop_);
    hwloc.Send(discovery::Request::kHost, "", options_.start_deadline);
    for (const v1::Vendor vendor : installed) AddDriver(vendor);
    absl::StatusOr<v1::Topology> host = hwloc.Receive();
    if (host.ok()) {
      host->MergeFrom(bus_.topology);
      bus_.topology = *std::move(host);
    } else {
      bus_.topology.add_problems(Printable(absl::StrCat("hwloc: ", host.status().message())));
    }
    // A driver may be installed after the agent has started.
    for (const v1::Vendor vendor : {v1::VENDOR_ASCEND, v1::VENDOR_NVIDIA}) {
      if (OnBus(vendor) && !drivers_.contains(vendor)) AddDriver(vendor);
    }
  }

  // Samples the drivers that are due, or all of them. True if there may be news.
  bool Sample(bool all) {
    bool changed = false;
    for (auto& [vendor, driver] : drivers_) {
      if (driver.monitor && (all || Clock::now() >= driver.due)) changed |= Sample(driver, all);
    }
    return changed || Clock::now() >= health_.next_change();
  }

  // Ends the watch on drivers that have no cards to show, and no prospect of any.
  void DropIdleDrivers() {
    for (auto& [vendor, driver] : drivers_) {
      if (!driver.monitor || !driver.picture.topology.cards().empty() || OnBus(vendor)) continue;
      if (!IsHangOrCrash(driver.monitor->listing_status())) driver.monitor.reset();
    }
  }

  Clock::time_point NextDue() const { return Earliest(&Driver::due, Clock::time_point::max()); }
  Clock::time_point SampledSince() const { return Earliest(&Driver::sampled, Clock::now()); }

  v1::Topology Merge() {
    HostPictures pictures{.bus = bus_, .every_driver_asked = true};
    for (const auto& [vendor, driver] : drivers_) pictures.drivers.push_back(driver.picture);
    // A driver's word on its cards stands even where hwloc disagrees, as in some virtual machines.
    v1::Topology host = MergePictures(pictures).topology;
    for (v1::Card& card : *host.mutable_cards()) BlameFailedDriver(card, host);
    NoteHungDrivers(host);
    health_.Annotate(host);
    return host;
  }

 private:
  struct Driver {
    std::unique_ptr<DriverMonitor> monitor;
    Picture picture;
    std::string serialized;
    Clock::time_point sampled;
    Clock::time_point due;
  };

  void AddDriver(v1::Vendor vendor) {
    Driver& driver = drivers_[vendor];
    driver.monitor = std::make_unique<DriverMonitor>(vendor, options_, stop_);
    Sample(driver, /*thorough=*/true);
  }

  bool Sample(Driver& driver, bool thorough) {
    driver.sampled = Clock::now();
    driver.picture = driver.monitor->Sample(thorough);
    driver.due = Clock::now() + driver.monitor->interval();
    const std::string before =
        std::exchange(driver.serialized, driver.picture.topology.SerializeAsString());
    const bool has_xids = driver.monitor->vendor() == v1::VENDOR_NVIDIA &&
                          (!driver.picture.topology.cards().empty() || OnBus(v1::VENDOR_NVIDIA)) &&
                          health_.PollXids(driver.monitor->TakeEvents(), thorough);
    return has_xids || before != driver.serialized;
  }

  bool OnBus(v1::Vendor vendor) const {
    const auto& cards = bus_.topology.cards();
    return std::any_of(cards.begin(), cards.end(),
                       [&](const v1::Card& card) { return card.vendor() == vendor; });
  }

  Clock::time_point Earliest(Clock::time_point Driver::*time, Clock::time_point earliest) const {
    for (const auto& [vendor, driver] : drivers_) {
      if (driver.monitor) earliest = std::min(earliest, driver.*time);
    }
    return earliest;
  }

  // A card whose driver is installed but does not start is a fault, not someone else's card.
  void BlameFailedDriver(v1::Card& card, v1::Topology& host) const {
    const auto found = drivers_.find(card.vendor());
    if (found == drivers_.end()) return;
    const Driver& driver = found->second;
    if (!driver.monitor || !driver.picture.topology.cards().empty()) return;
    const absl::Status& listing = driver.monitor->listing_status();
    if (listing.ok()) return;
    absl::StrAppend(card.mutable_unusable(), ": ", Printable(listing.message()));
    card.set_withheld(absl::IsNotFound(listing));
    (*host.add_health() = SilentCard(card.unusable())).mutable_card()->set_index(card.index());
  }

  // Where the bus shows no card to put this on.
  void NoteHungDrivers(v1::Topology& host) const {
    for (const auto& [vendor, driver] : drivers_) {
      if (!driver.monitor || !driver.picture.topology.cards().empty() || OnBus(vendor)) continue;
      if (!IsHangOrCrash(driver.monitor->listing_status())) continue;
      *host.add_health() =
          MakeProblem("driver-start", v1::SEVERITY_WARNING,
                      absl::StrCat("the ", VendorName(vendor), " driver does not start"),
                      "reboot the host", Printable(driver.monitor->listing_status().message()));
    }
  }

  DiscoveryOptions options_;
  int stop_;
  health::HostHealth health_;
  Picture bus_;
  // Ascend first: its indexes are physical ids, which mean something outside coord.
  std::map<v1::Vendor, Driver, std::greater<>> drivers_;
};

}  // namespace

bool HasVendorSoftware(const DiscoveryOptions& options) {
  return !discovery::InstalledVendors(discovery::WithDriverPaths(options.environment)).empty();
}

v1::Topology DiscoverOnce(const DiscoveryOptions& options) {
  return HostSampler(options, -1).Merge();
}

DiscoveryWatcher::DiscoveryWatcher(DiscoveryOptions options, Callback callback)
    : stop_(eventfd(0, EFD_CLOEXEC)),
      refresh_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_(&DiscoveryWatcher::Watch, this, std::move(options), std::move(callback)) {}

DiscoveryWatcher::~DiscoveryWatcher() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void DiscoveryWatcher::Refresh() { eventfd_write(refresh_.get(), 1); }

void DiscoveryWatcher::Watch(const DiscoveryOptions& options, const Callback& callback) {
  HostSampler sampler(options, stop_.get());
  std::string reported;
  for (bool changed = true, asked = true;;) {
    // A sampling that was stopped halfway shows sound cards as unusable.
    if (changed && discovery::AwaitEither(stop_.get(), -1, {}) < 0) {
      v1::Topology host = sampler.Merge();
      const std::string before = std::exchange(reported, host.SerializeAsString());
      if (asked || before != reported) callback(std::move(host), sampler.SampledSince());
    }
    sampler.DropIdleDrivers();
    const int woken = discovery::AwaitEither(stop_.get(), refresh_.get(), sampler.NextDue());
    if (woken == stop_.get()) return;
    eventfd_t requests = 0;
    asked = eventfd_read(refresh_.get(), &requests) == 0;
    changed = sampler.Sample(/*all=*/asked) || asked;
  }
}

}  // namespace coord
