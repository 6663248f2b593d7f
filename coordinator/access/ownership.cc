#include "coordinator/access/ownership.h"

#include "absl/strings/str_cat.h"

namespace coord {
namespace {

bool ActsFor(const Identity& caller, const std::string& user) {
  return caller.role == Role::kAdmin || (caller.role == Role::kUser && caller.name == user);
}

}  // namespace

absl::Status CheckOwner(const Identity& caller, const v1::Job& job) {
  if (ActsFor(caller, job.user())) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("job ", job.id(), " belongs to ", job.user(),
                                                  ", and this credential is for ", caller.name));
}

v1::Job AsSeenBy(const Identity& caller, v1::Job job) {
  if (ActsFor(caller, job.user())) return job;
  // Field by field, so that one that is added later is private.
  v1::Job seen;
  seen.set_id(job.id());
  seen.set_user(job.user());
  seen.set_state(job.state());
  seen.set_command("(hidden)");
  seen.set_directory("(hidden)");
  seen.set_node_count(job.node_count());
  seen.set_world_size(job.world_size());
  *seen.mutable_submitted_at() = job.submitted_at();
  if (job.has_ended_at()) *seen.mutable_ended_at() = job.ended_at();
  if (job.has_exit_code()) seen.set_exit_code(job.exit_code());
  for (const v1::NodePlan& node : job.plan().nodes()) {
    v1::NodePlan& held = *seen.mutable_plan()->add_nodes();
    held.set_name(node.name());
    held.set_address(node.address());
    held.set_interface(node.interface());
    *held.mutable_ranks() = node.ranks();
    *held.mutable_cards() = node.cards();
  }
  return seen;
}

void HideOthersCommands(const Identity& caller, v1::Topology& topology) {
  for (v1::Card& card : *topology.mutable_cards()) {
    for (v1::CardProcess& process : *card.mutable_processes()) {
      if (!ActsFor(caller, process.user())) process.clear_command();
    }
  }
}

}  // namespace coord
