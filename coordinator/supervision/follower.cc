#include "coordinator/supervision/follower.h"

#include <algorithm>

#include "common/job/failure_text.h"
#include "coordinator/job/job_machine.h"

namespace coord {

Follower::Follower(const Services& services, v1::FollowRequest request, Caller caller,
                   JobFinder find_job, Callback done)
    : services_(services),
      request_(std::move(request)),
      caller_(std::move(caller)),
      find_job_(std::move(find_job)),
      intake_(services.loop),
      never_open_(services.loop),
      done_(services.loop, std::move(done)) {
  never_open_.SetOpen(false);
  if (request_.has_output()) std::ranges::sort(*request_.mutable_output()->mutable_ranks());
  caller_.Listen({.message = [this](const v1::FollowRequest&) { OnReceipt(); },
                  .closed = [this](const absl::Status&) { done_.Start(absl::ZeroDuration()); },
                  .drained = [this] { intake_.SetOpen(true); },
                  .half_closed = [this] { OnHalfClosed(); }});
}

void Follower::AskForReceipt() {
  ++receipts_due_;
  v1::FollowEvent event;
  event.set_wants_receipt(true);
  caller_.Send(event);
}

// The relay of an earlier attempt may have left a question open.
void Follower::OnReceipt() {
  if (receipts_due_ > 0 && --receipts_due_ == 0 && relay_) relay_->OnReceipt();
}

void Follower::OnHalfClosed() {
  if (!request_.output().lossless()) return;
  Fail(absl::InvalidArgumentError(
      "a lossless reader must keep its side of the call open, to answer wants_receipt"));
}

void Follower::Fail(const absl::Status& why) {
  caller_.Finish(why);
  done_.Start(absl::ZeroDuration());
}

void Follower::OnJobChanged(const v1::Job& job, int node_index) {
  if (last_event_ || done_.pending()) return;
  if (request_.attempt() > job.attempt()) {
    return Fail(absl::NotFoundError(absl::StrCat("job ", job.id(), " has no attempt ",
                                                 request_.attempt(), "; they count from 0")));
  }
  if (request_.attempt() < job.attempt()) {
    if (request_.output().lossless()) HoldOutput(job, node_index);
    if (node_index >= 0) return;
    const v1::Attempt& attempt = job.failed_attempts(request_.attempt());
    OpenRelay(attempt.run_id());
    for (const v1::NodePlan& node : attempt.output_on()) {
      if (request_.has_output()) relay_->Read(node);
    }
    if (request_.only_that_attempt()) last_event_ = Summary(job);
    return relay_->Seal();
  }

  if (node_index < 0) RemarkOnState(job);
  OpenRelay(job.run_id());
  if (request_.has_output()) relay_->Consider(job, node_index);
  if (IsFinal(job.state()) || (request_.has_output() && !request_.output().follow())) {
    last_event_ = Summary(job);
    relay_->Seal();
  }
}

void Follower::OpenRelay(const std::string& run_id) {
  if (relay_) return;
  run_id_ = run_id;
  holds_.erase(run_id);
  relay_.emplace(services_, run_id, request_.output(),
                 OutputRelay::Listener{.intake = &intake_,
                                       .output =
                                           [this](v1::OutputBatch batch) {
                                             v1::FollowEvent event;
                                             *event.mutable_output() = std::move(batch);
                                             caller_.Send(event);
                                             intake_.SetOpen(!caller_.congested());
                                           },
                                       .missing =
                                           [this](const std::string& why) {
                                             v1::FollowEvent event;
                                             event.set_missing_output(why);
                                             caller_.Send(event);
                                           },
                                       .ask_for_receipt = [this] { AskForReceipt(); },
                                       .finished = [this] { OnAttemptRead(); }});
}

// Nodes keep the output of an attempt that the reader has yet to reach only if it is asked for.
void Follower::HoldOutput(const v1::Job& job, int node_index) {
  v1::OutputQuery query = request_.output();
  query.clear_cursors();
  const OutputRelay::Listener deaf{.intake = &never_open_, .missing = [](const std::string&) {}};
  holds_.try_emplace(job.run_id(), services_, job.run_id(), std::move(query), deaf)
      .first->second.Consider(job, node_index);
}

void Follower::OnAttemptRead() {
  relay_.reset();
  v1::FollowEvent event;
  if (last_event_) {
    *event.mutable_job() = *last_event_;
    caller_.Reply(event);
    return done_.Start(absl::ZeroDuration());
  }
  const auto found = find_job_();
  if (!found.ok()) return Fail(found.status());
  const v1::Job& job = **found;
  const uint32_t failed = request_.attempt();
  request_.set_attempt(failed + 1);
  if (request_.has_output()) request_.mutable_output()->clear_cursors();
  event.set_attempt(failed + 1);
  caller_.Send(event);
  Notify(DescribeFailedAttempt(job, failed));
  Notify(absl::StrCat("restart ", failed + 1, " of at most ", job.spec().max_restarts()));
  OnJobChanged(job, -1);
}

void Follower::RemarkOnState(const v1::Job& job) {
  const auto& ranks = request_.output().ranks();
  if (run_id_.empty() && !ranks.empty() &&
      *ranks.rbegin() >= job.world_size() + job.plan().nodes(0).extras_size()) {
    Notify(absl::StrCat("job ", job.id(), " has no rank above ", job.world_size() - 1, " to show"));
  }
  std::string remark;
  if (job.state() == v1::JOB_STATE_LOST) {
    remark =
        absl::StrCat("all nodes of job ", job.id(),
                     " are silent; it waits for them, or for: coordctl stop --force ", job.id());
  } else if (job.state() == v1::JOB_STATE_CHECKING) {
    remark = "checking the chosen hardware";
  } else if (job.has_cause() && !IsFinal(job.state()) && job.state() != v1::JOB_STATE_DIAGNOSING) {
    remark = job.cause().summary();
  }
  if (std::exchange(last_remark_, remark) != remark && !remark.empty()) Notify(remark);
}

void Follower::OnNodeLost(const Fleet::Member& member) {
  if (!last_event_ && member.seats.contains(run_id_)) {
    Notify(absl::StrCat("node ", member.name(), " is silent; its ranks may still be running"));
  }
}

void Follower::Notify(const std::string& notice) {
  v1::FollowEvent event;
  event.set_notice(notice);
  caller_.Send(event);
}

}  // namespace coord
