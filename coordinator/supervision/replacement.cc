#include "coordinator/supervision/replacement.h"

#include <algorithm>

#include "coordinator/job/attempts.h"
#include "coordinator/run/planning.h"

namespace coord {

absl::StatusOr<v1::Job> Replace(Room& room, v1::Job job, const v1::LaunchRequest& request,
                                const Room::Reservation& own, const Inspection& suspects) {
  const v1::JobSpec shown = job.spec();
  const uint32_t world_size = job.world_size();
  v1::JobSpec& spec = *job.mutable_spec();
  // Placement may have narrowed these.
  *spec.mutable_hosts() = request.spec().hosts();
  *spec.mutable_pins() = request.spec().pins();
  spec = SameSize(spec, job.plan());

  ASSIGN_OR_RETURN(std::vector<NodeView> cluster, ViewFor(room, spec, &own));
  for (NodeView& view : cluster) {
    if (std::ranges::count(suspects.suspect_nodes, view.name()) > 0) spec.add_exclude(view.name());
    for (const v1::CardIdentity& card : suspects.suspect_cards) {
      if (card.node() == view.name()) view.holders.emplace(card.index(), "a failed test");
    }
  }
  RETURN_IF_ERROR(PlaceJob(job, request, cluster));
  if (job.world_size() != world_size) {
    return absl::ResourceExhaustedError(absl::StrCat("the free nodes would give it ",
                                                     job.world_size(), " ranks, not ", world_size));
  }
  const v1::HcclSpec hccl = spec.hccl();
  spec = shown;
  if (spec.has_hccl()) *spec.mutable_hccl() = hccl;
  return job;
}

}  // namespace coord
