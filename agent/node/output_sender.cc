#include "agent/node/output_sender.h"

#include "common/text/display.h"

namespace coord::agent {

OutputSender::OutputSender(EventLoop& loop, rpc::Channel& coordinator, const std::string& spool,
                           const v1::ReadOutput& request, v1::OutputQuery unreceived,
                           bool task_ended, std::function<void(bool)> done)
    : reader_id_(request.reader()),
      run_id_(request.run_id()),
      wait_for_more_(request.query().follow()),
      reader_(absl::StrCat(spool, "/", run_id_), request.query()),
      unreceived_(std::move(unreceived)),
      is_ahead_of_receipts_(!request.query().cursors().empty()),
      stream_(rpc::Open(coordinator, rpc::kSendOutput)),
      next_(loop, [this] { SendNext(); }) {
  stream_.Listen({.message = [this](const v1::OutputReceipt&) { OnReceipt(); },
                  .closed = [this, done = std::move(done)](
                                const absl::Status& status) { done(finished_ && status.ok()); },
                  .drained = [this] { SendNext(); }});
  // The coordinator learns whose stream this is from its first message, and only then can end it.
  v1::NodeOutput opening;
  opening.set_reader(reader_id_);
  stream_.Send(opening);
  AskForReceipt();
  Wake(task_ended);
}

void OutputSender::AskForReceipt() {
  if (!unreceived_.lossless() || finished_ || unsent_when_asked_) return;
  if (!std::exchange(is_ahead_of_receipts_, false)) return;
  unsent_when_asked_ = reader_.query();
  v1::NodeOutput question;
  question.set_wants_receipt(true);
  stream_.Send(question);
}

void OutputSender::OnReceipt() {
  if (unsent_when_asked_) unreceived_ = *std::exchange(unsent_when_asked_, std::nullopt);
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
    is_ahead_of_receipts_ = true;
    next_.Start(absl::ZeroDuration());
  } else if (wait_for_more_) {
    return;
  }
  finished_ = !output.has_batch();
  output.set_last(finished_);
  stream_.Send(output);
}

}  // namespace coord::agent
