#include "coordinator/job/job_machine.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "common/job/conventions.h"
#include "common/job/plan.h"
#include "common/text/display.h"
#include "common/time/time.h"
#include "coordinator/job/attempts.h"
#include "coordinator/job/cause.h"
#include "coordinator/job/stall.h"

namespace coord {
namespace {

bool IsOlder(const v1::TaskStatus& status, const v1::TaskStatus& known) {
  const auto exited = [](const v1::TaskStatus& task) {
    return std::ranges::count(task.ranks(), v1::RANK_STATE_EXITED, &v1::RankStatus::state);
  };
  return !status.ended() && exited(status) < exited(known);
}

}  // namespace

bool IsFinal(v1::JobState state) {
  return state >= v1::JOB_STATE_SUCCEEDED && state <= v1::JOB_STATE_TIMED_OUT;
}

v1::Job Reported(v1::Job job) {
  if (!IsFinal(job.state())) job.clear_exit_code();
  return job;
}

// Field by field, since the parts that are left out may take long to copy.
v1::Job Summary(const v1::Job& job) {
  v1::Job summary;
  summary.set_id(job.id());
  summary.set_run_id(job.run_id());
  summary.set_user(job.user());
  summary.set_state(job.state());
  summary.set_command(job.command());
  summary.set_directory(job.directory());
  summary.set_node_count(job.node_count());
  summary.set_world_size(job.world_size());
  summary.set_tether(job.tether());
  summary.set_attempt(job.attempt());
  summary.set_request_id(job.request_id());
  *summary.mutable_notes() = job.notes();
  if (job.has_submitted_at()) *summary.mutable_submitted_at() = job.submitted_at();
  if (job.has_ended_at()) *summary.mutable_ended_at() = job.ended_at();
  if (job.has_stop()) *summary.mutable_stop() = job.stop();
  if (job.has_exit_code()) summary.set_exit_code(job.exit_code());
  if (job.has_cause()) *summary.mutable_cause() = job.cause();
  v1::JobSpec& spec = *summary.mutable_spec() = job.spec();
  spec.clear_hosts();
  spec.clear_exclude();
  spec.clear_pins();
  for (const v1::Attempt& attempt : job.failed_attempts()) {
    v1::Attempt& brief = *summary.add_failed_attempts();
    brief.set_run_id(attempt.run_id());
    brief.set_exit_code(attempt.exit_code());
    if (attempt.has_ended_at()) *brief.mutable_ended_at() = attempt.ended_at();
    if (attempt.has_cause()) *brief.mutable_cause() = attempt.cause();
  }
  return Reported(std::move(summary));
}

std::string TimeoutReason(const v1::JobSpec& spec) {
  return "it ran for longer than its --timeout of " + FormatElapsed(FromProto(spec.timeout()));
}

JobMachine::JobMachine(v1::Job job, Instant now, absl::Duration age)
    : job_(std::move(job)), silent_(job_.plan().nodes_size()) {
  while (job_.tasks_size() < job_.plan().nodes_size()) job_.add_tasks();
  for (int i = 0; i < job_.tasks_size(); ++i) {
    v1::TaskStatus& task = *job_.mutable_tasks(i);
    task.clear_quiet();  // It may have printed since, and will say so again if not.
    for (const v1::RankPlan* process : ProcessesOf(job_.plan().nodes(i))) {
      has_services_ = has_services_ || !process->service().empty();
    }
    working_count_ += IsWorking(i) ? 1 : 0;
    mpi_.Observe(task);
    unstarted_count_ += task.started() ? 0 : 1;
    unended_count_ += task.ended() ? 0 : 1;
  }
  if (const absl::Duration timeout = FromProto(job_.spec().timeout());
      timeout > absl::ZeroDuration()) {
    timeout_at_ = now + absl::ToChronoNanoseconds(timeout - age);
  }
  Settle();
}

void JobMachine::OnTaskStatus(int node, v1::TaskStatus status, Instant now) {
  v1::TaskStatus& task = *job_.mutable_tasks(node);
  if (IsFinal(state()) || task.ended() || IsOlder(status, task)) return;
  if (task.started()) status.set_started(true);
  unstarted_count_ -= status.started() && !task.started() ? 1 : 0;
  unended_count_ -= status.ended() ? 1 : 0;
  working_count_ -= IsWorking(node) ? 1 : 0;
  MarkSilent(node, false);
  if (status.ended()) status.clear_quiet();
  quiet_count_ += (status.quiet() ? 1 : 0) - (task.quiet() ? 1 : 0);
  task = std::move(status);
  working_count_ += IsWorking(node) ? 1 : 0;
  if (task.ended() && job_.spec().has_stall_timeout())
    no_stall_before_ = now + absl::ToChronoNanoseconds(FromProto(job_.spec().stall_timeout()));

  if (!task.error().empty()) BeginStopping(v1::JOB_STATE_FAILED, "a node failed");
  // An earlier coordinator sent a stop, and died before it had stored that.
  if (task.ended() && !task.started() && task.ranks().empty())
    BeginStopping(v1::JOB_STATE_FAILED, "it was stopped before it had started");
  mpi_.Observe(task);
  if (mpi_.is_broken()) BeginStopping(v1::JOB_STATE_FAILED, "a rank failed");
  for (const v1::RankStatus& rank : task.ranks()) {
    if (FailedByItself(rank) && BlamesPeer(rank)) {
      if (!culprit_due_at_) culprit_due_at_ = now + std::chrono::seconds(kUnwindSeconds);
    } else if (FailedByItself(rank)) {
      BeginStopping(v1::JOB_STATE_FAILED, "a rank failed");
    } else if (rank.stopped_ns() != 0) {
      BeginStopping(v1::JOB_STATE_FAILED, "its ranks were stopped by their agent");
    }
  }
  Settle();
}

void JobMachine::SetSilent(int node, bool silent, Instant now, absl::Duration patience) {
  if (IsFinal(state()) || job_.tasks(node).ended() || silent_[node] == silent) return;
  MarkSilent(node, silent);
  // Silence alone never stops a job that is running, but the others cannot wait for ever to begin.
  if (silent && !job_.tasks(node).started())
    BeginStopping(v1::JOB_STATE_FAILED, "a node went silent");
  if (IsSplit() && !silence_due_at_ && !silence_has_lasted_) {
    // For all we know, a silent node has been printing.
    if (!MayRestart(job_)) patience = std::max(patience, FromProto(job_.spec().stall_timeout()));
    silence_due_at_ = now + absl::ToChronoNanoseconds(patience);
  }
  Settle();
}

bool JobMachine::IsSplit() const { return silent_count_ > 0 && silent_count_ < job_.tasks_size(); }

void JobMachine::MarkSilent(int node, bool silent) {
  if (silent_[node] == silent) return;
  silent_[node] = silent;
  silent_count_ += silent ? 1 : -1;
  quiet_count_ -= job_.tasks(node).quiet() ? 1 : 0;
  job_.mutable_tasks(node)->clear_quiet();
  if (IsSplit()) return;
  silence_due_at_.reset();
  silence_has_lasted_ = false;
}

void JobMachine::Stop(const std::string& reason, bool kill, bool force) {
  if (IsFinal(state())) return;
  BeginStopping(v1::JOB_STATE_STOPPED, reason);
  job_.mutable_stop()->set_for_good(true);
  if (kill || force) job_.mutable_stop()->set_kill(true);
  force ? Finish() : Settle();
}

void JobMachine::OnTime(Instant now) {
  if (!deadline()) return;
  const auto is_due = [now](const std::optional<Instant>& time) { return time && now >= *time; };
  if (is_due(culprit_due_at_)) BeginStopping(v1::JOB_STATE_FAILED, "a rank failed");
  if (is_due(timeout_at_)) {
    BeginStopping(v1::JOB_STATE_TIMED_OUT, TimeoutReason(job_.spec()));
    job_.mutable_stop()->set_for_good(true);
  }
  if (is_due(silence_due_at_)) {
    silence_due_at_.reset();
    silence_has_lasted_ = true;
    if (MayRestart(job_)) BeginStopping(v1::JOB_STATE_FAILED, "a node went silent");
  }
  if (is_due(no_stall_before_)) no_stall_before_.reset();
  Settle();
}

std::optional<JobMachine::Instant> JobMachine::deadline() const {
  if (job_.has_stop() || IsFinal(state())) return std::nullopt;
  std::optional<Instant> first;
  for (const auto& time : {timeout_at_, culprit_due_at_, silence_due_at_, no_stall_before_}) {
    if (time && (!first || *time < *first)) first = time;
  }
  return first;
}

bool JobMachine::IsStalled() const {
  return quiet_count_ > 0 && !no_stall_before_ &&
         quiet_count_ + (silence_has_lasted_ ? silent_count_ : 0) == unended_count_;
}

v1::TaskOrder::Goal JobMachine::goal() const {
  if (!job_.has_stop()) return v1::TaskOrder::GOAL_RUN;
  if (job_.stop().kill()) return v1::TaskOrder::GOAL_KILL;
  return job_.stop().final_state() == v1::JOB_STATE_FAILED ? v1::TaskOrder::GOAL_STOP_AFTER_FAILURE
                                                           : v1::TaskOrder::GOAL_STOP;
}

// The first reason to stop decides how the job ends, and a rank that has failed is such a reason.
void JobMachine::BeginStopping(v1::JobState final_state, const std::string& reason) {
  if (job_.has_stop()) return;
  job_.mutable_stop()->set_final_state(culprit_due_at_ ? v1::JOB_STATE_FAILED : final_state);
  job_.mutable_stop()->set_reason(culprit_due_at_ ? "a rank failed" : reason);
}

bool JobMachine::IsWorking(int node) const {
  const v1::NodePlan& plan = job_.plan().nodes(node);
  const v1::TaskStatus& task = job_.tasks(node);
  for (int i = 0; i < plan.ranks_size(); ++i) {
    const bool exited = i < task.ranks_size() && task.ranks(i).state() == v1::RANK_STATE_EXITED;
    if (!exited && plan.ranks(i).service().empty()) return true;
  }
  return false;
}

void JobMachine::Settle() {
  if (has_services_ && working_count_ == 0)
    BeginStopping(v1::JOB_STATE_SUCCEEDED, "its work is done");
  if (IsStalled() && !job_.has_stop()) {
    BeginStopping(v1::JOB_STATE_FAILED, "no rank printed anything for " +
                                            FormatElapsed(FromProto(job_.spec().stall_timeout())));
    job_.mutable_stop()->set_stalled(!culprit_due_at_ && silent_count_ == 0);
  }
  const bool rest_is_silent = unended_count_ == silent_count_;
  const bool all_are_silent = silent_count_ == job_.tasks_size();
  if (unended_count_ == 0 || (job_.has_stop() && rest_is_silent && !all_are_silent)) {
    Finish();
  } else if (rest_is_silent) {
    job_.set_state(v1::JOB_STATE_LOST);
  } else if (job_.has_stop()) {
    job_.set_state(v1::JOB_STATE_STOPPING);
  } else {
    job_.set_state(unstarted_count_ > 0 ? v1::JOB_STATE_STARTING : v1::JOB_STATE_RUNNING);
  }
}

void JobMachine::Finish() {
  std::vector<std::string> unconfirmed;
  std::vector<std::string> notes;
  for (int i = 0; i < job_.tasks_size(); ++i) {
    const std::string& node = job_.plan().nodes(i).name();
    if (!job_.tasks(i).ended()) unconfirmed.push_back(node);
    for (const std::string& note : job_.tasks(i).notes())
      notes.push_back(absl::StrCat("on ", node, ", ", note));
  }
  if (!notes.empty()) job_.add_notes(JoinSome(notes, "; "));
  if (!unconfirmed.empty()) {
    job_.add_notes(absl::StrCat("ranks may still run on ", JoinSome(unconfirmed),
                                "; they are stopped as soon as the agent there is reached"));
  }

  if (culprit_due_at_) BeginStopping(v1::JOB_STATE_FAILED, "");
  if (UsesMpi(job_.spec()) && !mpi_.has_begun() && !job_.has_stop()) {
    job_.spec().mpi_optional() ? job_.add_notes("no rank joined the others in MPI_Init")
                               : BeginStopping(v1::JOB_STATE_FAILED, kMpiNeverBegun);
  }
  job_.set_state(job_.has_stop() ? job_.stop().final_state() : v1::JOB_STATE_SUCCEEDED);
  if (state() == v1::JOB_STATE_SUCCEEDED) {
    job_.set_exit_code(0);
  } else if (job_.stop().stalled()) {
    job_.set_exit_code(kExitTimedOut);
    *job_.mutable_cause() = DescribeStall(job_);
  } else if (state() == v1::JOB_STATE_FAILED) {
    Verdict verdict = FindCause(job_, unconfirmed);
    job_.set_exit_code(verdict.exit_code);
    *job_.mutable_cause() = std::move(verdict.cause);
  } else {
    const int signal = job_.stop().kill() ? SIGKILL : SIGTERM;
    job_.set_exit_code(state() == v1::JOB_STATE_TIMED_OUT ? kExitTimedOut
                                                          : kExitSignalBase + signal);
    job_.mutable_cause()->set_summary(job_.stop().reason());
  }
  // Thousands of ranks may have said the same. Their words remain in the logs.
  for (v1::TaskStatus& task : *job_.mutable_tasks()) {
    for (v1::RankStatus& rank : *task.mutable_ranks()) rank.clear_last_words();
  }
}

}  // namespace coord
