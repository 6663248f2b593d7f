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
//
// A job that has an `earlier` plan stays on the same kind of cards, and keeps those of its nodes
// that will still do, since they may hold its caches and checkpoints.
absl::StatusOr<v1::Plan> Place(const v1::JobSpec& spec, const std::vector<NodeView>& cluster,
                               const v1::Plan& earlier = v1::Plan::default_instance());

// The nodes that the job may use, in the order of --hosts if that is given.
absl::StatusOr<std::vector<const NodeView*>> Candidates(const v1::JobSpec& spec,
                                                        const std::vector<NodeView>& cluster);

}  // namespace coord
