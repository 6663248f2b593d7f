#include "coordctl/session/job_watcher.h"

namespace coord::cli {

absl::StatusOr<v1::Job> JobWatcher::Run() {
  bool is_first = true;
  const absl::Status status = session_.Persist(
      {.attempt =
           [&](const Callback& reached) {
             if (!std::exchange(is_first, false) && stop_) SendStop();
             return FollowOnce(reached);
           },
       .lost =
           [this](const absl::Status& why) {
             printer_.Notice(absl::StrCat(why.message(), "; the job goes on, reconnecting"));
           },
       .give_up = [this] { return !given_up_.ok(); }});
  printer_.Finish();
  session_.loop().RunUntil([this] { return printer_.idle() || !given_up_.ok(); });
  RETURN_IF_ERROR(given_up_);
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(printer_.status());
  if (!job_) return absl::InternalError("the coordinator did not say how the job ended");
  return *job_;
}

absl::Status JobWatcher::FollowOnce(const Callback& reached) {
  closed_.reset();
  stream_ = rpc::Open(session_.channel(), rpc::kFollow);
  stream_.Listen({.message = std::bind_front(&JobWatcher::OnEvent, this),
                  .closed = [this](const absl::Status& status) { closed_ = status; },
                  .connected = [reached](const std::string&) { reached(); }});
  stream_.Send(request_);
  session_.loop().RunUntil([this] {
    stream_.SetReading(!printer_.congested());
    return closed_ || !given_up_.ok() || !printer_.status().ok();
  });
  stream_ = {};
  return closed_.value_or(absl::OkStatus());
}

void JobWatcher::OnEvent(v1::FollowEvent event) {
  if (event.has_output()) {
    auto& cursors = *request_.mutable_output()->mutable_cursors();
    for (const v1::OutputChunk& chunk : event.output().chunks())
      cursors[chunk.rank()] = chunk.next();
    reader_ ? reader_(event.output()) : printer_.Print(event.output());
  } else if (event.wants_receipt()) {
    stream_.Send(v1::FollowRequest());
  } else if (event.has_attempt()) {
    request_.set_attempt(event.attempt());
    if (request_.has_output()) request_.mutable_output()->clear_cursors();
    printer_.Finish();
  } else if (event.has_job()) {
    job_ = std::move(*event.mutable_job());
  } else {
    output_is_incomplete_ = output_is_incomplete_ || event.has_missing_output();
    printer_.Notice(event.has_notice() ? event.notice() : event.missing_output());
  }
}

void JobWatcher::Stop(bool kill) {
  if (stop_ && stop_->kill()) {
    given_up_ = absl::AbortedError("interrupted a third time");
    return;
  }
  stop_.emplace();
  stop_->set_job(request_.job());
  stop_->set_kill(kill);
  SendStop();
}

void JobWatcher::SendStop() {
  stop_call_ = rpc::StartUnary(
      session_.channel(), rpc::kStop, *stop_, [this](const absl::StatusOr<v1::Job>& job) {
        if (!job.ok()) {
          given_up_ = WithContext(job.status(), "the job could not be stopped");
        } else if (job->has_exit_code() && stop_->kill()) {
          given_up_ = absl::AbortedError("the job has ended, and only its output is left");
        }
      });
}

}  // namespace coord::cli
