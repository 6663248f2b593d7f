// Folds hosts with the same hardware together, so that a view draws each kind once.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coord/v1/hardware.pb.h"

namespace coord {

struct HostGroup {
  // What the hosts share. Cards are in order of index.
  v1::Topology hardware;
  // The rest of each host, in natural order: its name, labels, problems and exact memory, and its
  // cards' identity and state. `numa` and `cards` line up with those of `hardware`.
  std::vector<v1::Topology> hosts;
  // The largest group with the same model of card, if this one is rare beside it.
  std::optional<size_t> usual;
  // How this group departs from `usual`, such as "card 5: missing".
  std::vector<std::string> differences;
};

// Largest first. Every string in the result is Printable.
std::vector<HostGroup> GroupHosts(const v1::ClusterTopology& cluster);

// "card 3", "cards 0-2,5".
std::string CardList(std::vector<uint32_t> indexes);

}  // namespace coord
