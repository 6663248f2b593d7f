#include "coordinator/run/errand.h"

#include "absl/time/clock.h"
#include "common/job/conventions.h"
#include "common/os/host.h"
#include "common/time/time.h"
#include "coordinator/run/admission.h"
#include "coordinator/run/planning.h"

namespace coord {
namespace {

// How long after its timeout and grace an errand is given up on. A process that hangs in a driver
// cannot be killed, and a node that is lost cannot say.
constexpr absl::Duration kUnkillableAfter = absl::Seconds(15);
constexpr absl::Duration kLastOutputWait = absl::Seconds(1);

}  // namespace

Errand::Errand(const Services& services, Order order, Listener listener)
    : services_(services),
      order_{order.user, {}, order.job, order.own, order.patience},
      request_(std::make_shared<v1::LaunchRequest>(std::move(order.request))),
      listener_(std::move(listener)),
      give_up_timer_(services.loop, [this] {
        if (!run_) return TryOnceMore();
        if (IsFinal(run_->job().state())) return OnOutputOverdue();
        run_->Stop("it could not be killed", /*kill=*/true, /*force=*/true);
      }) {
  waiter_.emplace(services_.room, [this] { TryToStart(); });
  give_up_timer_.Start(order_.patience);
  TryToStart();
}

Errand::~Errand() {
  if (run_) run_->Stop("it is no longer wanted", /*kill=*/true, /*force=*/true);
}

void Errand::TryToStart() {
  obstacle_ = Start();
  if (absl::IsResourceExhausted(obstacle_)) return;
  if (!obstacle_.ok()) give_up_timer_.Start(absl::ZeroDuration());
  waiter_.reset();
}

// Behind many other waiters, its turn may not have come since there was room.
void Errand::TryOnceMore() {
  if (absl::IsResourceExhausted(obstacle_)) TryToStart();
  if (!run_) Finish(obstacle_);
}

absl::Status Errand::Start() {
  ASSIGN_OR_RETURN(v1::Job job, Admit(*request_, order_.user, absl::Now()));
  job.set_id(order_.job);
  job.set_run_id(kErrandPrefix + RandomHex(8));
  job.set_tether(services_.tether);
  ASSIGN_OR_RETURN(const std::vector<NodeView> cluster,
                   ViewFor(services_.room, job.spec(), order_.own));
  RETURN_IF_ERROR(PlaceJob(job, *request_, cluster));
  ASSIGN_OR_RETURN(TaskBuilder builder, PrepareTasks(services_.fleet, job, request_));

  give_up_timer_.Cancel();
  if (job.spec().has_timeout()) {
    give_up_timer_.Start(FromProto(job.spec().timeout()) + FromProto(job.spec().grace()) +
                         kUnkillableAfter);
  }
  v1::OutputQuery query;
  query.set_follow(true);
  query.set_lossless(true);
  relay_.emplace(
      services_, job.run_id(), std::move(query),
      OutputRelay::Listener{.intake = listener_.intake,
                            .output = listener_.output,
                            .missing = [this](const std::string& why) { missing_.push_back(why); },
                            .finished = [this] { Finish(run_->job()); }});
  reservation_.emplace(services_.room, job);
  run_.emplace(services_.loop, services_.fleet, std::move(job), std::move(builder), Run::Ages{},
               Run::Observer{.task_changed =
                                 [this](int node_index) {
                                   if (listener_.output) relay_->Consider(run_->job(), node_index);
                                 },
                             .changed = [this] { OnChanged(); }});
  return absl::OkStatus();
}

void Errand::OnChanged() {
  const v1::Job& job = run_->job();
  // Unlike a user's job, it is not worth waiting for.
  if (job.state() == v1::JOB_STATE_LOST)
    return run_->Stop("its nodes went silent", /*kill=*/true, /*force=*/true);
  if (!IsFinal(job.state())) return;
  bool all_ended = true;
  for (int i = 0; i < job.tasks_size(); ++i) {
    all_ended = all_ended && job.tasks(i).ended();
    if (listener_.output && job.tasks(i).ended()) relay_->Consider(job, i);
  }
  relay_->Seal();
  // The output of a task that will not die has no end.
  output_wait_ = all_ended ? services_.fleet.node_timeout() : kLastOutputWait;
  give_up_timer_.Start(output_wait_);
}

// A slow reader is no reason to give up on a node.
void Errand::OnOutputOverdue() {
  relay_->IsBeingPaced() ? give_up_timer_.Start(output_wait_) : relay_->Abandon();
}

void Errand::Finish(absl::StatusOr<v1::Job> result) {
  if (result.ok()) result->mutable_notes()->Add(missing_.begin(), missing_.end());
  give_up_timer_.Cancel();
  waiter_.reset();
  run_.reset();
  relay_.reset();
  reservation_.reset();
  const auto done = listener_.done;
  done(std::move(result));
}

}  // namespace coord
