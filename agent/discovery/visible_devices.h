#pragma once

#include "agent/discovery/installed.h"
#include "coord/v1/hardware.pb.h"

namespace coord::discovery {

// Withholds the cards of one driver that CUDA_VISIBLE_DEVICES or ASCEND_RT_VISIBLE_DEVICES hides.
// As in the vendors' runtimes, the list ends at the first invalid item.
void WithholdHiddenCards(const Environment& environment, v1::Topology& picture);

}  // namespace coord::discovery
