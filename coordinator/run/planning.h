// The steps from an admitted job to one that can run, for launches, restarts and errands alike.
#pragma once

#include <memory>
#include <vector>

#include "coordinator/contracts/task_builder.h"
#include "coordinator/fleet/room.h"

namespace coord {

// The nodes that placement must see to place `spec`, or to say why it cannot.
absl::StatusOr<std::vector<NodeView>> ViewFor(Room& room, const v1::JobSpec& spec,
                                              const Room::Reservation* own = nullptr);

// Gives `job` its plan, close to any that it has. ResourceExhausted: it may fit later.
absl::Status PlaceJob(v1::Job& job, const v1::LaunchRequest& request,
                      const std::vector<NodeView>& cluster);

// Gives the plan ports that its nodes have reserved, which stay theirs until a Run starts, and then
// builds what its tasks share. ResourceExhausted: it may work later.
absl::StatusOr<TaskBuilder> PrepareTasks(Fleet& fleet, v1::Job& job,
                                         std::shared_ptr<const v1::LaunchRequest> request);

// Whether PrepareTasks failed only because a node has too few ports. More are then on their way.
bool AwaitsPorts(const absl::Status& status);

}  // namespace coord
