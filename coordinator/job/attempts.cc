#include "coordinator/job/attempts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/job/conventions.h"
#include "common/job/plan.h"
#include "common/time/time.h"
#include "coordinator/job/job_machine.h"

namespace coord {

bool HasRun(v1::JobState state) {
  return state >= v1::JOB_STATE_STARTING && state <= v1::JOB_STATE_STOPPING;
}

bool MayHaveOutput(const v1::Job& job, int node_index) {
  const v1::TaskStatus& task = job.tasks(node_index);
  // A node that never reported the end of its task may have output that we have not heard of.
  return task.has_output() || (!HasRun(job.state()) && !task.ended());
}

absl::Time AttemptBegan(const v1::Job& job) {
  return FromProto(job.failed_attempts().empty() ? job.submitted_at()
                                                 : job.failed_attempts().rbegin()->ended_at());
}

bool MayRestart(const v1::Job& job) {
  return job.attempt() < job.spec().max_restarts() && !job.stop().for_good();
}

// With the fault known, tests would only keep the job waiting.
bool NeedsDiagnosis(const v1::Job& job) {
  return job.cause().blame() != v1::BLAME_HARDWARE && !job.stop().for_good() &&
         job.spec().max_restarts() > 0;
}

void TimeOutAfterFailure(v1::Job& job) {
  const std::string reason = TimeoutReason(job.spec());
  if (!MayRestart(job)) {
    job.add_notes("the check of its hardware was given up, because " + reason);
    job.mutable_stop()->set_for_good(true);
    return job.set_state(job.stop().final_state());
  }
  v1::Cause cause = job.cause();
  cause.set_summary(absl::StrCat(reason, ", and was not restarted after this: ", cause.summary()));
  EndWithoutRun(job, v1::JOB_STATE_TIMED_OUT, reason, kExitTimedOut);
  *job.mutable_cause() = std::move(cause);
}

void EndWithoutRun(v1::Job& job, v1::JobState final_state, const std::string& reason,
                   uint32_t exit_code) {
  job.mutable_stop()->set_final_state(final_state);
  job.mutable_stop()->set_reason(reason);
  job.mutable_stop()->set_for_good(true);
  job.set_state(final_state);
  job.set_exit_code(exit_code);
  job.clear_cause();
  job.mutable_cause()->set_summary(reason);
}

void BeginNextAttempt(v1::Job& job, const std::string& run_id, absl::Time now) {
  v1::Attempt& failed = *job.add_failed_attempts();
  failed.set_run_id(job.run_id());
  *failed.mutable_ended_at() = ToProto(now);
  failed.set_exit_code(job.exit_code());
  *failed.mutable_cause() = job.cause();
  for (int i = 0; i < job.tasks_size(); ++i) {
    if (!MayHaveOutput(job, i)) continue;
    v1::NodePlan& node = *failed.add_output_on();
    node.set_name(job.plan().nodes(i).name());
    for (const v1::RankPlan* process : ProcessesOf(job.plan().nodes(i)))
      node.add_ranks()->set_rank(process->rank());
  }
  job.set_attempt(job.attempt() + 1);
  job.set_run_id(run_id);
  job.set_state(v1::JOB_STATE_RESTARTING);
  job.clear_tasks();
  job.clear_stop();
  job.clear_cause();
  job.clear_exit_code();
}

v1::JobSpec SameSize(v1::JobSpec asked, const v1::Plan& plan) {
  const int ranks = plan.nodes(0).ranks_size();
  const bool even = std::ranges::all_of(
      plan.nodes(), [ranks](const v1::NodePlan& node) { return node.ranks_size() == ranks; });
  if (!asked.pins().empty() || !asked.hccl().rank_table().empty()) return asked;
  asked.set_nodes(plan.nodes_size());
  if (even) asked.set_ranks_per_node(ranks);
  return asked;
}

}  // namespace coord
