// The two drawings of `coordctl topo`.
#pragma once

#include <string>

#include "coord/v1/check.pb.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

// For the terminal: a tree and a link matrix for each set of hosts with the same hardware, then
// what is in use and what needs attention.
std::string TopologyText(const v1::ClusterTopology& cluster);

// One HTML page that needs no other file and no network. It shows what a `check` has found.
std::string TopologyPage(const v1::ClusterTopology& cluster,
                         const v1::CheckReport* check = nullptr);

}  // namespace coord
