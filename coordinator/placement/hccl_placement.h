// Placement for a job whose HCCL settings say where it must run.
#pragma once

#include <vector>

#include "common/status/status.h"
#include "coord/v1/job.pb.h"
#include "coordinator/placement/node_view.h"

namespace coord {

// As Place, but the user's own `rank_table` decides hosts, cards and rank order, and the node that
// has --chief-ip is among the hosts. What follows from these is written to `spec`.
absl::StatusOr<v1::Plan> PlaceForHccl(v1::JobSpec& spec, absl::string_view rank_table,
                                      const std::vector<NodeView>& cluster,
                                      const v1::Plan& earlier = v1::Plan::default_instance());

}  // namespace coord
