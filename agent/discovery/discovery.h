// What this host has. Drivers hang and crash, so hwloc and all vendor code run in coord-discover
// processes, under deadlines. This library reaps its own children and handles no signals.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "common/os/fd.h"
#include "common/os/process.h"
#include "common/status/status.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

struct DiscoveryOptions {
  // On a host with no vendor library or tool, start no process: report only the name, the
  // architecture and the allowed CPUs.
  bool only_if_cards = false;

  std::string hccn_conf = "/etc/hccn.conf";
  // The agent's variables for these two count without a cluster as well.
  std::string kernel_log = GetEnv("COORD_AGENT_KERNEL_LOG");    // Empty: /dev/kmsg.
  std::string fault_codes = GetEnv("COORD_AGENT_FAULT_CODES");  // Empty: coord's own few.
  std::string pci_devices = "/sys/bus/pci/devices";
  std::string worker = SiblingProgram("coord-discover");
  // The workers' environment, and where the search paths and visible devices are read from.
  std::vector<std::string> environment = CurrentEnvironment();

  // For hwloc, and for a driver to start: without persistence mode, that wakes every card.
  std::chrono::milliseconds start_deadline = std::chrono::seconds(30);
  std::chrono::milliseconds card_deadline = std::chrono::seconds(5);

  std::chrono::milliseconds library_interval{1500};
  std::chrono::milliseconds tool_interval = std::chrono::minutes(1);
  // Counters and link states cost the driver more than the rest does.
  std::chrono::milliseconds health_interval = std::chrono::seconds(10);
  // The first wait before a call that hung or crashed is tried again. It doubles each time.
  std::chrono::milliseconds retry_pause = std::chrono::seconds(2);
};

// Whether there is a library or a tool that could report cards. It starts no process.
bool HasVendorSoftware(const DiscoveryOptions& options);

// Blocks. What could not be learned is in Topology.problems and Card.unusable.
v1::Topology DiscoverOnce(const DiscoveryOptions& options = {});

// Reports the first picture of the host, and then each one that differs from the last.
class DiscoveryWatcher {
 public:
  // Runs on the watcher's thread. No card was sampled before `sampled_since`.
  using Callback =
      std::function<void(v1::Topology, std::chrono::steady_clock::time_point sampled_since)>;

  DiscoveryWatcher(DiscoveryOptions options, Callback callback);
  // Waits for a running callback, but for no driver.
  ~DiscoveryWatcher();

  // Samples now, health included, and reports the picture even if it has not changed. Does not
  // block.
  void Refresh();

 private:
  void Watch(const DiscoveryOptions& options, const Callback& callback);

  Fd stop_;
  Fd refresh_;
  std::thread thread_;
};

// Paths of files that describe one host. Any may be empty.
struct SavedOutput {
  std::string hwloc;
  std::vector<std::string> npu_smi;
  std::string lscpu;
  std::string nvidia_smi;
  std::string hccn_conf;
  std::string worker = SiblingProgram("coord-discover");
};

// Fails, with file and line, on foreign or truncated text and on files that contradict each other.
// Topology.problems says where the picture may be incomplete, and must be shown with it.
absl::StatusOr<v1::Topology> ReadSavedTopology(const SavedOutput& saved);

}  // namespace coord
