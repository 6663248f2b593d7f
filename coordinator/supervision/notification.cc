#include "coordinator/supervision/notification.h"

#include "common/job/environment.h"
#include "common/job/failure_text.h"
#include "common/text/enum_label.h"
#include "common/time/time.h"
#include "coordinator/job/attempts.h"

namespace coord {
namespace {

constexpr absl::Duration kTimeout = absl::Minutes(1);
constexpr absl::Duration kGrace = absl::Seconds(2);

}  // namespace

Errand::Order OrderNotification(Fleet& fleet, const v1::Job& job,
                                const v1::LaunchRequest& request) {
  Errand::Order order{.user = job.user(), .job = job.id(), .patience = fleet.node_timeout()};
  v1::JobSpec& spec = *order.request.mutable_spec();
  spec.set_nodes(1);
  spec.set_no_cards(true);
  spec.set_use_excluded(request.spec().use_excluded());
  *spec.mutable_timeout() = ToProto(kTimeout);
  *spec.mutable_grace() = ToProto(kGrace);
  // One of the job's own nodes, and if possible not the one that failed. With none, any
  // that the job itself might have had will do.
  *spec.mutable_hosts() = request.spec().hosts();
  *spec.mutable_exclude() = request.spec().exclude();
  *spec.mutable_labels() = request.spec().labels();
  for (const v1::NodePlan& node : job.plan().nodes()) {
    const Fleet::Member* member = fleet.Find(node.name());
    if (member == nullptr || member->node.state() != v1::NODE_STATE_READY) continue;
    spec.clear_hosts();
    spec.add_hosts(node.name());
    spec.set_use_excluded(true);  // The failure itself may have put it in quarantine.
    if (node.name() != job.cause().node()) break;
  }

  order.request.set_upload(request.upload());
  v1::Program& program = *order.request.mutable_program() = request.program();
  program.set_own_program(false);
  program.clear_arguments();
  for (const char* word : {"/bin/sh", "-c"}) program.add_arguments(word);
  program.add_arguments(program.on_failure());
  const auto set = [&program](absl::string_view name, const absl::AlphaNum& value) {
    AddVariable(*program.mutable_variables(), v1::ORIGIN_EXPLICIT, name, value.Piece());
  };
  const v1::Cause& cause = job.cause();
  set("COORD_JOB_NAME", job.spec().name());
  set("COORD_ATTEMPT", job.attempt());
  set("COORD_EXIT_CODE", job.exit_code());
  set("COORD_CAUSE", DescribeCause(cause));
  set("COORD_FAILED_NODE", cause.node());
  set("COORD_BLAME", cause.blame() == v1::BLAME_UNSPECIFIED
                         ? "unknown"
                         : EnumLabel(v1::Blame_Name(cause.blame()), "BLAME_"));
  set("COORD_WILL_RESTART", MayRestart(job) ? 1 : 0);
  return order;
}

std::string NotificationTrouble(const v1::Job& job, const absl::StatusOr<v1::Job>& result) {
  if (result.ok() && result->state() == v1::JOB_STATE_SUCCEEDED) return "";
  return absl::StrCat(
      "the on-failure command of attempt ", job.attempt(), " failed: ",
      result.ok() ? DescribeCause(result->cause()) : std::string(result.status().message()));
}

}  // namespace coord
