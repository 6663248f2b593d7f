#include "coordinator/run/planning.h"

#include "absl/strings/cord.h"
#include "coordinator/placement/hccl_placement.h"

namespace coord {
namespace {

constexpr char kAwaitsPorts[] = "coord/awaits-ports";

absl::Status AssignPorts(Fleet& fleet, v1::Job& job) {
  absl::Status status;
  for (int i = 0; i < job.plan().nodes_size(); ++i) {
    v1::NodePlan& node = *job.mutable_plan()->mutable_nodes(i);
    ASSIGN_OR_RETURN(Fleet::Member* const member, fleet.Get(node.name()));
    const size_t needed = PortsNeeded(job, i);
    if (needed <= member->reserved_ports.size()) {
      const auto first = member->reserved_ports.begin();
      node.mutable_ports()->Assign(first, first + needed);
    } else {
      status = absl::ResourceExhaustedError(node.name() + " has yet to reserve more ports");
      status.SetPayload(kAwaitsPorts, absl::Cord());
      v1::CoordinatorMessage message;
      message.set_ports_wanted(needed);
      member->Send(message);
    }
  }
  return status;
}

}  // namespace

absl::StatusOr<std::vector<NodeView>> ViewFor(Room& room, const v1::JobSpec& spec,
                                              const Room::Reservation* own) {
  std::vector<std::string> named;
  if (!spec.hosts().empty()) {
    named.assign(spec.hosts().begin(), spec.hosts().end());
    named.insert(named.end(), spec.exclude().begin(), spec.exclude().end());
  }
  absl::StatusOr<std::vector<NodeView>> cluster = room.View(named, own);
  // Placement answers a wrong name with the right ones.
  if (absl::IsNotFound(cluster.status())) cluster = room.View({}, own);
  RETURN_IF_ERROR(cluster.status());
  for (NodeView& view : *cluster) view.use_excluded = spec.use_excluded();
  return cluster;
}

absl::Status PlaceJob(v1::Job& job, const v1::LaunchRequest& request,
                      const std::vector<NodeView>& cluster) {
  ASSIGN_OR_RETURN(*job.mutable_plan(),
                   PlaceForHccl(*job.mutable_spec(), request.rank_table(), cluster, job.plan()));
  job.set_node_count(job.plan().nodes_size());
  job.set_world_size(job.plan().world_size());
  return AddServices(job);
}

absl::StatusOr<TaskBuilder> PrepareTasks(Fleet& fleet, v1::Job& job,
                                         std::shared_ptr<const v1::LaunchRequest> request) {
  RETURN_IF_ERROR(AssignPorts(fleet, job));
  return TaskBuilder::Create(job, std::move(request));
}

bool AwaitsPorts(const absl::Status& status) { return status.GetPayload(kAwaitsPorts).has_value(); }

}  // namespace coord
