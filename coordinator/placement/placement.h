#pragma once

#include <vector>

#include "common/status/status.h"
#include "coord/v1/job.pb.h"
#include "coordinator/placement/node_view.h"

namespace coord {

// Decides where each rank runs, on which cards and cores. `cluster` is in natural order. The same
// input gives the same plan, and a job is never smaller than it asks to be.
//
// ResourceExhausted: the job may fit later. Any other error: waiting will not help. Both say what
// is wrong with each node.
absl::StatusOr<v1::Plan> Place(const v1::JobSpec& spec, const std::vector<NodeView>& cluster);

// The nodes that the job may use, in the order of --hosts if that is given.
absl::StatusOr<std::vector<const NodeView*>> Candidates(const v1::JobSpec& spec,
                                                        const std::vector<NodeView>& cluster);

}  // namespace coord
