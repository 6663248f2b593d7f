#include "coordinator/supervision/supervisor.h"

#include <algorithm>
#include <csignal>

#include "absl/time/clock.h"
#include "common/job/conventions.h"
#include "common/log/log.h"
#include "common/text/display.h"
#include "common/time/time.h"
#include "coordinator/job/attempts.h"
#include "coordinator/run/planning.h"
#include "coordinator/supervision/notification.h"
#include "coordinator/supervision/replacement.h"

namespace coord {
namespace {

constexpr absl::Duration kSaveRetryDelay = absl::Seconds(1);
// A restart waits for room for this many node timeouts: by default, long enough for a reboot.
constexpr int kRoomPatience = 20;

// Whether one of the job's nodes is neither back nor lost, as after a restart of either daemon.
bool AwaitsNodes(const Services& services, const v1::Job& job) {
  const auto is_awaited = [&services](const v1::NodePlan& node) {
    const Fleet::Member* member = services.fleet.Find(node.name());
    if (member == nullptr) return false;
    return member->node.state() == v1::NODE_STATE_DISCONNECTED ||
           (member->node.state() == v1::NODE_STATE_DISCOVERING && !node.cards().empty());
  };
  return services.tether.empty() && std::ranges::any_of(job.plan().nodes(), is_awaited);
}

// Whether one of the job's nodes may yet come back. Until then its addresses may not be known.
bool MissesNodes(const Services& services, const v1::Job& job) {
  return std::ranges::any_of(job.plan().nodes(), [&services](const v1::NodePlan& node) {
    const Fleet::Member* member = services.fleet.Find(node.name());
    return member != nullptr && member->node.state() == v1::NODE_STATE_LOST;
  });
}

// As when an admin has drained some of it during a check.
bool HoldsExcluded(const Services& services, const v1::Job& job) {
  const auto is_affected = [&services](const v1::NodePlan& node) {
    const Fleet::Member* member = services.fleet.Find(node.name());
    return member == nullptr || !member->topology.excluded().empty() ||
           std::ranges::any_of(member->topology.cards(), [&node](const v1::Card& card) {
             return !card.excluded().empty() &&
                    std::ranges::count(node.cards(), card.index(), &v1::Card::index) > 0;
           });
  };
  return !job.spec().use_excluded() && std::ranges::any_of(job.plan().nodes(), is_affected);
}

}  // namespace

Supervisor::Supervisor(const Services& services, v1::Job job,
                       std::shared_ptr<const v1::LaunchRequest> request, Observer observer)
    : services_(services),
      job_(std::move(job)),
      request_(std::move(request)),
      observer_(std::move(observer)),
      submitted_(std::chrono::steady_clock::now() -
                 absl::ToChronoNanoseconds(
                     std::max(absl::Now() - FromProto(job_.submitted_at()), absl::ZeroDuration()))),
      room_timer_(
          services.loop,
          [this] { Fail(v1::JOB_STATE_FAILED, "it gave up " + job_.cause().summary(), nullptr); }),
      timeout_timer_(services.loop, [this] { TimeOut(); }),
      save_timer_(services.loop, [this] {
        if (unsaved_) return Enter(*unsaved_);
        if (!Save(this->job()).ok()) save_timer_.Start(kSaveRetryDelay);
      }) {}

absl::Duration Supervisor::Age() const {
  return absl::FromChrono(std::chrono::steady_clock::now() - submitted_);
}

absl::Status Supervisor::Save(const v1::Job& job) {
  Store& store = services_.store;
  *last_save_ = store.Transaction([&] {
    RETURN_IF_ERROR(store.UpdateJob(job));
    const std::string subject = absl::StrCat("job ", job.id());
    if (job.attempt() > job_.attempt()) {
      return store.Record(kSystem, "restart", subject,
                          job.failed_attempts().rbegin()->cause().summary());
    }
    if (!IsFinal(job.state())) return absl::OkStatus();
    return store.Record(kSystem, "end", subject,
                        absl::StrCat("status ", job.exit_code(), job.has_cause() ? ": " : "",
                                     job.cause().summary()));
  });
  if (!last_save_->ok() && !unsaved_) LogError("job ", job.id(), ": ", last_save_->message());
  if (last_save_->ok() && IsFinal(job.state())) store.ErasePayload(job);
  return *last_save_;
}

void Supervisor::DropWork() {
  check_.reset();
  notification_.reset();
  waiter_.reset();
  for (Timer* timer : {&room_timer_, &timeout_timer_, &save_timer_}) timer->Cancel();
}

void Supervisor::Enter(v1::Job next, std::optional<TaskBuilder> builder) {
  DropWork();
  if (IsFinal(next.state()) && !next.has_ended_at())
    *next.mutable_ended_at() = ToProto(absl::Now());
  // No one is told what a restart would forget. A tethered job does not outlive one anyway.
  if (!Save(next).ok() && services_.tether.empty()) {
    if (run_) *job_.mutable_tasks() = run_->job().tasks();
    unsaved_ = std::move(next);
    save_timer_.Start(kSaveRetryDelay);
    job_.mutable_cause()->set_summary(
        absl::StrCat("waiting until the coordinator can write: ", last_save_->message()));
    return observer_(job_, -1);
  }
  unsaved_.reset();
  run_.reset();
  job_ = std::move(next);
  if (IsFinal(job_.state())) return Observer(observer_)(v1::Job(std::move(job_)), -1);
  Proceed(std::move(builder));
  observer_(job(), -1);
}

void Supervisor::Proceed(std::optional<TaskBuilder> builder) {
  reservation_.emplace(services_.room, job_);
  if (HasRun(job_.state())) return StartRun(std::move(builder));
  const bool has_failed = job_.state() == v1::JOB_STATE_DIAGNOSING;
  if (const absl::Duration left = TimeLeft();
      left != absl::InfiniteDuration() &&
      (!has_failed || MayRestart(job_) || NeedsDiagnosis(job_))) {
    timeout_timer_.Start(left);
    if (left <= absl::ZeroDuration()) return;
  }
  if (job_.state() == v1::JOB_STATE_RESTARTING) return AwaitRoom(/*needs_plan=*/true);
  // A check would take such a node for faulty, and the on-failure command would run on another.
  if (AwaitsNodes(services_, job_)) {
    waiter_.emplace(services_.room, [this] {
      if (AwaitsNodes(services_, job_)) return;
      waiter_.reset();
      Proceed();
    });
    return;
  }
  if (has_failed) return Diagnose();
  Check(std::bind_front(&Supervisor::OnPreflight, this));
}

void Supervisor::Check(std::function<void(const Inspection&)> done) {
  check_.emplace(services_, job_, request_.get(), *reservation_,
                 [this, done = std::move(done)](const Inspection& inspection) {
                   if (!AwaitsNodes(services_, job_)) return done(inspection);
                   // An agent has gone meanwhile, which says nothing yet about its host.
                   check_.reset();
                   Proceed();
                 });
}

absl::Status Supervisor::Stop(const std::string& reason, bool kill, bool force) {
  const std::shared_ptr<const absl::Status> last_save = last_save_;  // It outlives us.
  if (run_ && !IsFinal(run_->job().state())) {
    run_->Stop(reason, kill, force);
    return *last_save;
  }
  v1::Job next = unsaved_.value_or(job_);
  if (next.state() == v1::JOB_STATE_DIAGNOSING) {
    // The first reason to stop decides how a job ends.
    next.set_state(next.stop().final_state());
    if (MayRestart(next)) next.add_notes("it was not restarted, because it was " + reason);
  } else if (!IsFinal(next.state())) {
    EndWithoutRun(next, v1::JOB_STATE_STOPPED, reason,
                  kExitSignalBase + (kill ? SIGKILL : SIGTERM));
  }
  Enter(std::move(next));
  return *last_save;
}

void Supervisor::StartRun(std::optional<TaskBuilder> builder) {
  Run::Ages ages{.job = Age()};
  if (!builder) ages.run = absl::Now() - AttemptBegan(job_);
  if (!builder && request_) {
    absl::StatusOr<TaskBuilder> rebuilt = TaskBuilder::Create(job_, request_);
    if (rebuilt.ok()) builder = *std::move(rebuilt);
  }
  run_.emplace(services_.loop, services_.fleet, job_, std::move(builder), ages,
               Run::Observer{.task_changed = [this](int index) { observer_(run_->job(), index); },
                             .changed = [this] { OnRunChanged(); }});
}

void Supervisor::OnRunChanged() {
  if (unsaved_) return;
  if (IsFinal(run_->job().state())) {
    v1::Job ended = run_->job();
    job_.set_state(v1::JOB_STATE_STOPPING);
    if (ended.state() == v1::JOB_STATE_FAILED) Blame(ended, nullptr);
    return EndAttempt(std::move(ended));
  }
  if (!Save(run_->job()).ok()) save_timer_.Start(kSaveRetryDelay);
  observer_(run_->job(), -1);
}

void Supervisor::EndAttempt(v1::Job ended) {
  const bool failed = ended.state() == v1::JOB_STATE_FAILED;
  // No other attempt would find the command either.
  const bool never_ran = ended.exit_code() == kExitCannotRun || ended.exit_code() == kExitNotFound;
  const bool diagnose = failed && ended.spec().max_restarts() > 0 && !ended.stop().for_good();
  if (diagnose && never_ran && ended.cause().blame() != v1::BLAME_HARDWARE) {
    ended.mutable_stop()->set_for_good(true);
    ended.add_notes("a command that cannot be run is not tried again");
  }
  const bool notify = (failed || ended.state() == v1::JOB_STATE_TIMED_OUT) && request_ &&
                      !request_->program().on_failure().empty();
  if ((diagnose || notify) && request_) ended.set_state(v1::JOB_STATE_DIAGNOSING);
  Enter(std::move(ended));
}

void Supervisor::Fail(v1::JobState final_state, const std::string& reason,
                      const Inspection* inspection) {
  v1::Job next = job_;
  EndWithoutRun(next, final_state, reason,
                final_state == v1::JOB_STATE_TIMED_OUT ? kExitTimedOut : kExitLauncherError);
  if (inspection != nullptr) Blame(next, inspection);
  EndAttempt(std::move(next));
}

absl::Duration Supervisor::TimeLeft() const {
  const absl::Duration timeout = FromProto(job_.spec().timeout());
  return timeout > absl::ZeroDuration() ? timeout - Age() : absl::InfiniteDuration();
}

void Supervisor::TimeOut() {
  if (job_.state() != v1::JOB_STATE_DIAGNOSING)
    return Fail(v1::JOB_STATE_TIMED_OUT, TimeoutReason(job_.spec()), nullptr);
  v1::Job next = job_;
  TimeOutAfterFailure(next);
  EndAttempt(std::move(next));
}

void Supervisor::Blame(v1::Job& job, const Inspection* inspection) const {
  std::vector<NodeHealth> nodes;
  for (const v1::NodePlan& node : job.plan().nodes()) {
    const Fleet::Member* member = services_.fleet.Find(node.name());
    nodes.push_back(member == nullptr ? NodeHealth{.lost = true}
                                      : NodeHealth{member->node.state() == v1::NODE_STATE_LOST,
                                                   &member->topology});
  }
  AssignBlame(job, nodes, inspection);
}

void Supervisor::Diagnose() {
  if (!NeedsDiagnosis(job_)) return Notify();
  Check([this](const Inspection& inspection) {
    Blame(job_, &inspection);
    Avoid(inspection);
    Notify();
  });
}

void Supervisor::Notify() {
  timeout_timer_.Cancel();  // The on-failure command has a limit of its own.
  if (!request_ || request_->program().on_failure().empty()) {
    // On a later turn, since Proceed must not end the job.
    waiter_.emplace(services_.room, [this] { Conclude(); });
    return services_.room.OnChanged();
  }
  notification_.emplace(services_, OrderNotification(services_.fleet, job_, *request_),
                        Errand::Listener{.done = [this](const absl::StatusOr<v1::Job>& result) {
                          const std::string note = NotificationTrouble(job_, result);
                          if (!note.empty()) job_.add_notes(note);
                          Conclude();
                        }});
}

void Supervisor::Conclude() {
  v1::Job next = job_;
  if (!MayRestart(next) || !request_) {
    next.set_state(next.stop().final_state());
  } else if (TimeLeft() <= absl::ZeroDuration()) {
    TimeOutAfterFailure(next);
  } else {
    BeginNextAttempt(next, NewRunId(next.id()), absl::Now());
  }
  Enter(std::move(next));
}

void Supervisor::Avoid(const Inspection& inspection) {
  std::ranges::copy(inspection.suspect_cards, std::back_inserter(suspects_.suspect_cards));
  std::ranges::copy(inspection.suspect_nodes, std::back_inserter(suspects_.suspect_nodes));
  ForgetWhatIsKeptOut();
}

// Placement avoids that by itself, and knows when it has been repaired and released.
void Supervisor::ForgetWhatIsKeptOut() {
  if (job_.spec().use_excluded()) return;
  const auto is_node_out = [this](const std::string& name) {
    const Fleet::Member* member = services_.fleet.Find(name);
    return member == nullptr || member->node.state() == v1::NODE_STATE_LOST ||
           !member->topology.excluded().empty();
  };
  std::erase_if(suspects_.suspect_nodes, is_node_out);
  std::erase_if(suspects_.suspect_cards, [&](const v1::CardIdentity& suspect) {
    if (is_node_out(suspect.node())) return true;
    const auto& cards = services_.fleet.Find(suspect.node())->topology.cards();
    const auto card = std::ranges::find(cards, suspect.index(), &v1::Card::index);
    return card != cards.end() && !(card->excluded().empty() && card->unusable().empty());
  });
}

void Supervisor::OnPreflight(const Inspection& inspection) {
  if (inspection.findings.empty() && inspection.doubt.empty())
    return AwaitRoom(/*needs_plan=*/HoldsExcluded(services_, job_));
  // A second failure without a culprit is likely the set-up's, and would follow the job anywhere.
  const bool has_culprit = !inspection.findings.empty();
  if ((inspection.suspect_cards.empty() && inspection.suspect_nodes.empty()) ||
      (!has_culprit && !suspects_.doubt.empty())) {
    return Fail(v1::JOB_STATE_FAILED, "its hardware did not pass the preflight check", &inspection);
  }
  if (!has_culprit) suspects_.doubt = inspection.doubt;
  Avoid(inspection);
  absl::StatusOr<v1::Job> next = PlaceAgain(/*avoid_suspects=*/true);
  if (!next.ok()) {
    return Fail(v1::JOB_STATE_FAILED,
                absl::StrCat("the preflight check found a fault, and there is no spare: ",
                             next.status().message()),
                &inspection);
  }
  next->add_notes("the preflight check moved the job: " +
                  (has_culprit ? JoinSome(inspection.findings, "; ", 4) : inspection.doubt));
  Enter(*std::move(next));
}

absl::StatusOr<v1::Job> Supervisor::PlaceAgain(bool avoid_suspects) const {
  if (!request_) return absl::DataLossError("the coordinator no longer has its command");
  return Replace(services_.room, job_, *request_, *reservation_,
                 avoid_suspects ? suspects_ : Inspection());
}

void Supervisor::AwaitRoom(bool needs_plan) {
  room_timer_.Start(services_.fleet.node_timeout() * kRoomPatience);
  waiter_.emplace(services_.room, [this, needs_plan] { TryRoom(needs_plan); });
  services_.room.OnChanged();
}

void Supervisor::SayWaitingFor(absl::string_view what) {
  job_.mutable_cause()->set_summary(absl::StrCat("waiting for ", what));
  observer_(job_, -1);
}

void Supervisor::TryRoom(bool needs_plan) {
  ForgetWhatIsKeptOut();
  // Or it would move to whichever agents are back first.
  if (AwaitsNodes(services_, job_)) return SayWaitingFor("its nodes to reconnect");
  absl::StatusOr<v1::Job> next = needs_plan ? PlaceAgain(/*avoid_suspects=*/true) : job_;
  // What is faulty is quarantined, and the rest is better than no room.
  if (!next.ok() && !job_.spec().preflight()) next = PlaceAgain(/*avoid_suspects=*/false);
  // Without a cluster, no node will come back and no admin will help.
  const bool can_wait = next.ok() || services_.tether.empty();
  absl::Status status = next.status();
  if (next.ok()) {
    next->clear_cause();
    if (needs_plan && next->spec().preflight()) {
      next->set_state(v1::JOB_STATE_CHECKING);
      return Enter(*std::move(next));
    }
    next->set_state(v1::JOB_STATE_STARTING);
    absl::StatusOr<TaskBuilder> builder =
        request_ ? PrepareTasks(services_.fleet, *next, request_)
                 : absl::DataLossError("the coordinator no longer has its command");
    if (builder.ok()) return Enter(*std::move(next), *std::move(builder));
    status = builder.status();
  }
  const bool may_pass =
      absl::IsResourceExhausted(status) || (request_ && MissesNodes(services_, job_));
  if (!may_pass || !can_wait) {
    return Fail(v1::JOB_STATE_FAILED, absl::StrCat("it has no room to start: ", status.message()),
                nullptr);
  }
  SayWaitingFor(absl::StrCat("room: ", status.message()));
}

}  // namespace coord
