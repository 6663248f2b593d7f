#pragma once

#include "common/status/status.h"
#include "coord/v1/job.pb.h"

namespace coord {

// Sets the CPUs and NUMA nodes of `node`'s ranks, which already have their cards.
//
// A host's cores are divided between all its cards, whichever of them are in use. As no card is in
// two jobs, two jobs then get different cores without either knowing of the other.
absl::Status BindRanks(const v1::JobSpec& spec, const v1::Topology& topology, v1::NodePlan& node);

}  // namespace coord
