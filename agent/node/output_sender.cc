#include "agent/node/output_sender.h"

#include "common/text/display.h"

namespace coord::agent {

OutputSender::OutputSender(EventLoop& loop, rpc::Channel& coordinator, const std::string& spool,
                           const v1::ReadOutput& request, bool task_ended,
                           std::function<void(bool)> done)
    : reader_id_(request.reader()),
      run_id_(request.run_id()),
      wait_for_more_(request.query().follow()),
      reader_(absl::StrCat(spool, "/", run_id_), request.query()),
      stream_(rpc::Open(coordinator, rpc::kSendOutput)),
      next_(loop, [this] { SendNext(); }) {
  stream_.Listen({.closed = [this, done = std::move(done)](
                                const absl::Status& status) { done(finished_ && status.ok()); },
                  .drained = [this] { SendNext(); }});
  // The coordinator learns whose stream this is from its first message, and only then can end it.
  v1::NodeOutput opening;
  opening.set_reader(reader_id_);
  stream_.Send(opening);
  Wake(task_ended);
}

void OutputSender::Wake(bool task_ended) {
  if (task_ended) wait_for_more_ = false;
  next_.Start(absl::ZeroDuration());
}

void OutputSender::SendNext() {
  if (finished_ || stream_.congested()) return;
  v1::NodeOutput output;
  absl::StatusOr<spool::OutputReader::Result> read = reader_.Read();
  if (!read.ok()) {
    output.set_error(absl::IsNotFound(read.status())
                         ? "it never ran there, or retention has removed it"
                         : Printable(read.status().message()));
  } else if (!read->caught_up) {
    *output.mutable_batch() = std::move(read->batch);
    next_.Start(absl::ZeroDuration());
  } else if (wait_for_more_) {
    return;
  }
  finished_ = !output.has_batch();
  output.set_last(finished_);
  stream_.Send(output);
}

}  // namespace coord::agent
