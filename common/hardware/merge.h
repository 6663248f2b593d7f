// Makes one Topology from what several sources each know of a host.
#pragma once

#include <string>
#include <vector>

#include "coord/v1/hardware.pb.h"

namespace coord {

// Card.unusable of a card that no driver claims.
inline constexpr char kOnlyOnTheBus[] = "it is on the PCI bus, but no driver reports it here";

struct Picture {
  std::string source;  // For messages: a file, or a library.
  v1::Topology topology;
};

struct HostPictures {
  Picture bus;                   // From hwloc: CPUs, NICs, and the cards that are on the PCI bus.
  Picture cpus;                  // From lscpu.
  std::vector<Picture> drivers;  // One for each vendor. An earlier one keeps its card indexes.
  // No other driver can be asked, so a card that is only on the bus is unusable whoever made it.
  bool every_driver_asked = false;
};

struct MergedHost {
  v1::Topology topology;
  // Each names its two sources. In `topology`, the more direct source has won.
  std::vector<std::string> contradictions;
};

// Sorts cards and links, and derives what no source says outright: a card's NUMA node from its
// CPUs or else by even spreading, PCIe links from pci_path, and the nearest NIC.
MergedHost MergePictures(const HostPictures& pictures);

}  // namespace coord
