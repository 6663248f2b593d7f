#include "coordinator/job/blame.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/health/problem.h"
#include "common/job/conventions.h"
#include "coordinator/job/attempts.h"

namespace coord {
namespace {

constexpr size_t kMostEvidence = 16;

bool Concerns(const v1::HealthProblem& problem, const v1::NodePlan& node) {
  return !problem.has_card() || std::ranges::any_of(node.cards(), [&](const v1::Card& card) {
    return card.bus_id().empty() ? card.index() == problem.card().index()
                                 : card.bus_id() == problem.card().bus_id();
  });
}

std::string Place(const v1::HealthProblem& problem, const v1::NodePlan& node) {
  return problem.has_card() ? absl::StrCat(node.name(), " card ", problem.card().index())
                            : node.name();
}

}  // namespace

void AssignBlame(v1::Job& job, absl::Span<const NodeHealth> nodes, const Inspection* inspection) {
  const int64_t began_ns = absl::ToUnixNanos(AttemptBegan(job));
  std::vector<std::string> faults;
  std::vector<std::string> remarks;
  for (int i = 0; i < job.tasks_size(); ++i) {
    const v1::NodePlan& node = job.plan().nodes(i);
    if (nodes[i].lost && (!job.tasks(i).ended() || !job.tasks(i).error().empty()))
      faults.push_back(node.name() + " stopped answering");
    if (job.tasks(i).loss() == v1::TaskStatus::LOSS_HOST_RESTARTED)
      faults.push_back(node.name() + " has rebooted");
    if (nodes[i].topology == nullptr) continue;
    for (const v1::HealthProblem& problem : nodes[i].topology->health()) {
      if (!Concerns(problem, node)) continue;
      // A fault may well be noticed late, but a job gets no hardware that has one already.
      // A driver is often slow for a moment when a job ends, so that counts only if it lasts.
      const bool is_fault =
          IsFault(problem) && (problem.code() != kDriverFault || inspection != nullptr);
      if (!is_fault && !Holds(problem) && problem.last_seen_ns() < began_ns) continue;
      (is_fault ? faults : remarks)
          .push_back(absl::StrCat(Place(problem, node), ": ", problem.summary()));
    }
  }
  if (inspection != nullptr)
    faults.insert(faults.end(), inspection->findings.begin(), inspection->findings.end());

  v1::Cause& cause = *job.mutable_cause();
  // The node, not a rank, is then what failed.
  const bool ranks_ran = job.exit_code() != kExitLauncherError || cause.has_rank();
  cause.set_blame(faults.empty() ? v1::BLAME_UNSPECIFIED : v1::BLAME_HARDWARE);
  if (faults.empty() && inspection != nullptr) {
    const bool cleared = inspection->doubt.empty();
    if (cleared && ranks_ran) cause.set_blame(v1::BLAME_PROGRAM);
    remarks.insert(remarks.begin(), cleared ? "the job's hardware passed its tests"
                                            : "the hardware is not cleared: " + inspection->doubt);
  }
  faults.insert(faults.end(), remarks.begin(), remarks.end());
  if (faults.size() > kMostEvidence) {
    faults[kMostEvidence - 1] = absl::StrCat("and ", faults.size() - kMostEvidence + 1, " more");
    faults.resize(kMostEvidence);
  }
  cause.mutable_evidence()->Assign(faults.begin(), faults.end());
}

}  // namespace coord
