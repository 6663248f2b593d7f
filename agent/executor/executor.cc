#include "agent/executor/executor.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "absl/strings/match.h"
#include "agent/executor/activity.h"
#include "agent/executor/descendants.h"
#include "agent/executor/node_environment.h"
#include "agent/spool/layout.h"
#include "common/job/conventions.h"
#include "common/job/environment_rules.h"
#include "common/os/clock.h"
#include "common/text/display.h"

namespace coord::executor {
namespace {

// News that no one must act on waits this long, so that a short task reports only once.
constexpr absl::Duration kPublishDelay = absl::Milliseconds(100);
// What the ranks leave behind, such as a `tee`, gets this long to finish by itself.
constexpr absl::Duration kLinger = absl::Milliseconds(250);

// Returns false if no agent is there to wake.
bool WakeAgent() { return write(spool::kEventFd, &spool::kEvent, 1) == 1 || errno != EPIPE; }

}  // namespace

Executor::Executor(EventLoop& loop, v1::ExecutorInput input, Fd upload)
    : loop_(loop),
      input_(std::move(input)),
      upload_(std::move(upload)),
      orders_(loop_, spool::kOrderFd, [this] { OnOrders(); }) {
  status_.set_run_id(task_.run_id());
  *status_.mutable_cards() = task_.cards();
}

void Executor::Run() {
  const SignalWatch child_exited(loop_, SIGCHLD, [this] { Reap(); });
  const SignalWatch terminated(loop_, SIGTERM, [this] {
    status_.set_error("its executor was terminated");
    Publish();
    Enter(Phase::kTerminating);
  });
  OnSignOfLife();
  FailIf(Begin());
  loop_.RunUntil([this] { return childless_; });

  for (Rank& rank : ranks_) rank.output.Drain();
  for (int local = 0; local < task_.ranks_size() && status_.error().empty(); ++local) {
    if (local == status_.ranks_size()) status_.add_ranks()->set_rank(task_.ranks(local).rank());
    // One that never began is no error, which would blame this node; but no success either.
    v1::RankStatus& rank = *status_.mutable_ranks(local);
    if (rank.pid() == 0) rank.set_stopped_ns(WallNanos());
  }
  pmi_.reset();
  if (scratch_ && !scratch_->Remove()) {
    status_.add_notes("the files that the job wrote are left in " + task_.scratch_directory());
  }
  status_.set_ended(true);
  Publish();
}

absl::Status Executor::Begin() {
  RETURN_IF_ERROR(journal_.Begin());
  ASSIGN_OR_RETURN(
      const JobUser user,
      JobUser::Resolve(
          task_.user(), input_.allow_root(),
          input_.has_open_files() ? std::optional<rlim_t>(input_.open_files()) : std::nullopt));
  ASSIGN_OR_RETURN(scratch_, Scratch::Create(task_.scratch_directory(), user));
  RETURN_IF_ERROR(scratch_->WriteFiles(task_));
  std::string directory = task_.program().directory();
  if (task_.has_upload()) {
    const Fd upload = std::move(upload_);
    RETURN_IF_ERROR(scratch_->Unpack(upload.get()));
    if (!absl::StartsWith(directory, "/")) {
      directory = scratch_->upload_directory() + (directory.empty() ? "" : "/" + directory);
    }
  }
  starter_.emplace(task_, user, std::move(directory));
  if (!DecidesOnNode(task_.program())) return WireUp();
  return preparation_.Start(enclosure_, user, [this] {
    return WorkOutEnvironment(task_, starter_->account_variables(), starter_->directory(),
                              scratch_->upload_directory());
  });
}

void Executor::OnPrepared(int wait_status) {
  const absl::Status prepared = preparation_.Finish(wait_status, *input_.mutable_task());
  if (phase_ != Phase::kRunning) return;
  if (!prepared.ok()) status_.set_error_output(preparation_.LastOutput());
  FailIf(prepared.ok() ? WireUp() : prepared);
}

absl::Status Executor::WireUp() {
  if (!task_.has_wireup()) return StartRanks();
  PmiProcess::Observer observer{
      .ready = [this] { FailIf(StartRanks()); },
      .changed = [this](bool urgent) { PublishSoon(urgent); },
      .words = [this](int local_rank,
                      absl::string_view words) { ranks_[local_rank].output.AddToStderr(words); }};
  return pmi_.emplace(loop_, task_, starter_->user(), status_, observer).Start(directory_);
}

absl::Status Executor::StartRanks() {
  for (const v1::Task::Rank& plan : task_.ranks()) RETURN_IF_ERROR(AddRank(plan));
  RETURN_IF_ERROR(starter_->StartAll(enclosure_));
  NoteStartedRanks();
  status_.set_started(true);
  OnSignOfLife();
  PublishSoon(/*urgent=*/false);
  return absl::OkStatus();
}

void Executor::FailIf(const absl::Status& failure) {
  if (failure.ok()) return;
  status_.set_error(Printable(failure.message()));
  Enter(Phase::kKilling);
}

absl::Status Executor::AddRank(v1::Task::Rank plan) {
  Rank& rank =
      ranks_.emplace_back(*status_.add_ranks(), loop_,
                          spool::OutputWriter(directory_, plan.rank(), input_.segment_bytes()),
                          [this, local = ranks_.size()](const absl::Status& written) {
                            OnOutput(ranks_[local], written);
                          });
  rank.status.set_rank(plan.rank());
  ASSIGN_OR_RETURN(Fd out, rank.output.OpenPipe(v1::CHANNEL_STDOUT));
  ASSIGN_OR_RETURN(Fd err, rank.output.OpenPipe(v1::CHANNEL_STDERR));
  Fd inherited = pmi_ ? pmi_->Equip(*plan.mutable_variables()) : Fd();
  starter_->Add(std::move(plan), std::move(out), std::move(err), std::move(inherited));
  return absl::OkStatus();
}

void Executor::NoteStartedRanks() {
  for (size_t local = 0; local < ranks_.size(); ++local) {
    v1::RankStatus& rank = ranks_[local].status;
    if (rank.pid() != 0) continue;
    rank.set_pid(starter_->PidOf(local));
    if (rank.pid() == 0) {
      starting_timer_.Start(kPublishDelay);
      continue;
    }
    rank.set_state(v1::RANK_STATE_RUNNING);
    if (phase_ != Phase::kRunning) rank.set_stopped_ns(WallNanos());
    PublishSoon(/*urgent=*/false);
  }
}

void Executor::OnSignOfLife() {
  if (task_.quiet_after_ns() == 0 || phase_ != Phase::kRunning) return;
  quiet_timer_.Start(absl::Nanoseconds(task_.quiet_after_ns()));
  if (!status_.quiet()) return;
  status_.clear_quiet();
  PublishSoon(/*urgent=*/true);
}

void Executor::OnQuiet() {
  // Ranks that wait for a slow reader of their output are not stuck.
  if (output_paused_) return OnSignOfLife();
  status_.set_quiet(true);
  PublishSoon(/*urgent=*/true);
}

void Executor::OnOutput(Rank& rank, const absl::Status& written) {
  rank.last_output_ns = WallNanos();
  OnSignOfLife();
  if (!written.ok() && !std::exchange(output_failed_, true)) {
    status_.add_notes(absl::StrCat("some output was lost: ", Printable(written.message())));
    publish_timer_.Start(absl::ZeroDuration());
  }
  if (!status_.has_output()) {
    status_.set_has_output(true);
    publish_timer_.Start(absl::ZeroDuration());
  }
  WakeAgent();
}

void Executor::OnOrders() {
  spool::Order order = spool::Order::kKill;  // Unless there is one to read.
  const ssize_t count = read(spool::kOrderFd, &order, 1);
  if (count < 0) return;
  if (count == 0) orders_.SetEnabled(false);
  switch (order) {
    case spool::Order::kStop:
      return Enter(Phase::kTerminating);
    case spool::Order::kStopAfterFailure:
      if (phase_ == Phase::kRunning) {
        failure_ns_ = WallNanos();
        unwind_timer_.Start(absl::Seconds(kUnwindSeconds));
      }
      return Enter(Phase::kTerminating);
    case spool::Order::kKill:
      return Enter(Phase::kKilling);
    case spool::Order::kPauseOutput:
    case spool::Order::kResumeOutput:
      return SetOutputPaused(order == spool::Order::kPauseOutput);
  }
}

void Executor::SetOutputPaused(bool paused) {
  output_paused_ = paused;
  for (Rank& rank : ranks_) rank.output.SetPaused(paused);
  paused ? orphan_check_timer_.Start(absl::Seconds(1)) : orphan_check_timer_.Cancel();
}

// The reader that the ranks were waiting for has gone with it.
void Executor::ResumeIfAgentIsGone() { SetOutputPaused(WakeAgent()); }

// A rank's grace period begins with its TERM, which those that were spared get only now.
void Executor::OnUnwindTimeUp() {
  failure_ns_.reset();
  late_grace_timer_.Start(absl::Nanoseconds(task_.grace_ns()));
  Reap();
}

void Executor::OnGraceTimeUp() {
  grace_is_over_ = true;
  Reap();
}

bool Executor::AnySparedRankRuns() const {
  return std::ranges::any_of(ranks_,
                             [](const Rank& rank) { return rank.running() && rank.spared; });
}

void Executor::StopLeftovers() {
  std::vector<std::string> names = ChildNames();
  std::erase(names, "coord-pmi");
  if (phase_ == Phase::kRunning && !names.empty()) {
    status_.add_notes(absl::StrCat("what the ranks left running was stopped (",
                                   Printable(JoinSome(names)),
                                   "); a script must wait for its background work"));
  }
  Enter(Phase::kTerminating);
}

void Executor::Reap() {
  int wait_status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0) {
    if (pid == preparation_.child()) OnPrepared(wait_status);
    NoteStartedRanks();
    const auto rank = std::ranges::find_if(ranks_, [pid](const Rank& candidate) {
      return candidate.running() && static_cast<pid_t>(candidate.status.pid()) == pid;
    });
    if (rank != ranks_.end()) OnRankExit(rank - ranks_.begin(), wait_status);
  }
  if (phase_ == Phase::kTerminating && grace_is_over_ && !AnySparedRankRuns())
    return Enter(Phase::kKilling);
  const bool ranks_are_done = (status_.started() || phase_ != Phase::kRunning) &&
                              std::ranges::none_of(ranks_, &Rank::running);
  if (pmi_) pmi_->Drain();
  if (pmi_ && (ranks_are_done || phase_ == Phase::kKilling)) pmi_->Stop();
  childless_ = pid < 0;
  if (childless_) return;
  if (phase_ != Phase::kRunning) {
    SignalDescendants();
  } else if (ranks_are_done && !linger_timer_.pending()) {
    linger_timer_.Start(kLinger);
  }
}

void Executor::OnRankExit(size_t local_rank, int wait_status) {
  Rank& rank = ranks_[local_rank];
  v1::RankStatus& status = rank.status;
  status.set_state(v1::RANK_STATE_EXITED);
  status.set_ended_ns(WallNanos());
  if (WIFSIGNALED(wait_status)) status.set_signal(WTERMSIG(wait_status));
  status.set_exit_code(WIFSIGNALED(wait_status) ? kExitSignalBase + WTERMSIG(wait_status)
                                                : WEXITSTATUS(wait_status));
  const bool failed = status.exit_code() != 0;
  if (failed || status.has_activity()) {
    status.set_start_error(starter_->StartError(local_rank).value_or(""));
    rank.output.Drain();
    v1::LastWords words = rank.output.error_tail().LastWords(status.ended_ns());
    const std::string memory =
        status.stopped_ns() != 0
            ? ""
            : enclosure_.OutOfMemory(status.exit_code() == kExitSignalBase + SIGKILL);
    if (!memory.empty()) absl::StrAppend(words.mutable_text(), memory, "\n");
    if (status.stopped_ns() == 0 || words.error_ns() != 0 || status.has_activity()) {
      *status.mutable_last_words() = std::move(words);
    }
  }
  PublishSoon(/*urgent=*/failed && phase_ == Phase::kRunning);
}

void Executor::Enter(Phase phase) {
  if (preparation_.running()) phase = Phase::kKilling;  // There is no rank to give grace to.
  if (phase <= phase_) return;
  NoteStartedRanks();
  for (Rank& rank : ranks_) {
    if (phase_ != Phase::kRunning || !status_.quiet() || !rank.running()) continue;
    v1::Activity& activity = *rank.status.mutable_activity();
    activity = ObserveActivity(static_cast<pid_t>(rank.status.pid()));
    activity.set_last_output_ns(rank.last_output_ns);
  }
  quiet_timer_.Cancel();
  phase_ = phase;
  if (phase == Phase::kTerminating) grace_timer_.Start(absl::Nanoseconds(task_.grace_ns()));
  if (phase == Phase::kKilling) failure_ns_.reset();
  Reap();
}

void Executor::SignalDescendants() {
  const int64_t now_ns = WallNanos();
  std::set<pid_t> targets;
  for (const pid_t target : SignalTargets()) targets.insert(target);
  for (Rank& rank : ranks_) {
    if (!rank.running()) continue;
    const pid_t target = SignalTargetOf(static_cast<pid_t>(rank.status.pid()));
    targets.insert(target);
    // What belongs to no one rank, such as coord-pmi, stays for the sake of the spared.
    if (grace_is_over_ && !rank.spared) kill(target, SIGKILL);
    if (rank.status.stopped_ns() != 0) continue;
    rank.output.Drain();
    if (failure_ns_ && rank.output.error_tail().IsUnwinding(*failure_ns_)) {
      rank.spared = true;
      targets.erase(target);
    } else {
      rank.status.set_stopped_ns(now_ns);
    }
  }
  if (phase_ == Phase::kKilling) enclosure_.Kill();
  for (const pid_t target : targets) {
    if (phase_ == Phase::kKilling) {
      kill(target, SIGKILL);
    } else if (terminated_.insert(std::abs(target)).second) {
      kill(target, SIGTERM);
      kill(target, SIGCONT);  // A suspended process could not act on it.
    }
  }
}

void Executor::PublishSoon(bool urgent) {
  if (urgent) return publish_timer_.Start(absl::ZeroDuration());
  if (!publish_timer_.pending()) publish_timer_.Start(kPublishDelay);
}

void Executor::Publish() {
  NoteStartedRanks();
  publish_timer_.Cancel();
  if (const absl::Status saved = journal_.Append(status_); !saved.ok()) {
    std::fprintf(stderr, "cannot save the status: %s\n", saved.ToString().c_str());
  }
  WakeAgent();
}

}  // namespace coord::executor
