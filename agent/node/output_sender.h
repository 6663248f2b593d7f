#pragma once

#include <optional>
#include <string>

#include "agent/spool/output_log.h"
#include "common/loop/event_loop.h"
#include "common/rpc/agent_methods.h"

namespace coord::agent {

// Answers one ReadOutput, no faster than its reader takes it. What waits, waits on disk.
class OutputSender {
 public:
  // The request says how far the coordinator has got, and `unreceived` how far its reader has.
  // `done` hears whether all was delivered, and should destroy this.
  OutputSender(EventLoop& loop, rpc::Channel& coordinator, const std::string& spool,
               const v1::ReadOutput& request, v1::OutputQuery unreceived, bool task_ended,
               std::function<void(bool delivered)> done);

  // There may be more to send.
  void Wake(bool task_ended);

  // Moves unreceived() on to what has been sent by now, once the reader confirms it.
  void AskForReceipt();

  const std::string& run_id() const { return run_id_; }
  // What a lossless reader would need again if its connection broke.
  const v1::OutputQuery& unreceived() const { return unreceived_; }

 private:
  void SendNext();
  void OnReceipt();

  const uint64_t reader_id_;
  const std::string run_id_;
  bool wait_for_more_;
  bool finished_ = false;
  spool::OutputReader reader_;
  v1::OutputQuery unreceived_;
  std::optional<v1::OutputQuery> unsent_when_asked_;  // While a receipt is due.
  bool is_ahead_of_receipts_ = false;
  rpc::Stream<v1::OutputReceipt, v1::NodeOutput> stream_;
  Timer next_;
};

}  // namespace coord::agent
