#pragma once

#include "coord/v1/cluster_service.pb.h"
#include "coordinator/fleet/room.h"
#include "coordinator/job/blame.h"

namespace coord {

// `job` with a new plan of the same size, away from `suspects`. `own` holds its cards.
absl::StatusOr<v1::Job> Replace(Room& room, v1::Job job, const v1::LaunchRequest& request,
                                const Room::Reservation& own, const Inspection& suspects);

}  // namespace coord
