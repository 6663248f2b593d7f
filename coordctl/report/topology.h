// The two drawings of `coordctl topo`.
#pragma once

#include <string>

#include "coord/v1/hardware.pb.h"

namespace coord {

// For the terminal: a tree and a link matrix for each set of hosts with the same hardware, then
// what is in use and what needs attention.
std::string TopologyText(const v1::ClusterTopology& cluster);

// One HTML page that needs no other file and no network.
std::string TopologyPage(const v1::ClusterTopology& cluster);

}  // namespace coord
