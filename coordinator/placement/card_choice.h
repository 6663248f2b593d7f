#pragma once

#include <vector>

#include "common/status/status.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

using CardList = std::vector<const v1::Card*>;  // Ascending by index.

// Whether some sets of cards like this one may not be used together.
bool HasGroupRules(const v1::Card& card);

// The `count` best-connected cards of `free` that the vendor lets one job use together: those with
// the strongest weakest link, then the greatest sum of links, then on the fewest NUMA nodes, then
// with the lowest indexes. The search is exact for up to 20 free cards.
// FailedPrecondition: no such set could exist. ResourceExhausted: none is free.
absl::StatusOr<CardList> ChooseCards(const v1::Topology& topology, const CardList& free,
                                     size_t count);

}  // namespace coord
