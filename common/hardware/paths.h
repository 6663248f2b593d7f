// How near two devices are over PCIe.
#pragma once

#include <functional>

#include "coord/v1/hardware.pb.h"

namespace coord {

// Unknown unless both have a pci_path. An assumed NUMA node counts as unknown.
v1::LinkType PciePath(const v1::Card& a, const v1::Card& b);
v1::LinkType PciePath(const v1::Card& card, const v1::Nic& nic);

// Names the nearest NIC of each card that has none: an RDMA one if the host has any. Cards take
// turns among equally near NICs. `path` is given positions in topology.cards and topology.nics.
void AssignNearestNics(const std::function<v1::LinkType(int card, int nic)>& path,
                       v1::Topology& topology);

}  // namespace coord
