#pragma once

#include <functional>
#include <optional>

#include "coordctl/output/output_printer.h"
#include "coordctl/session/session.h"

namespace coord::cli {

// Follows a job to its end, printing its output if the request asks for any. After a lost
// connection it carries on from the last byte that it printed.
class JobWatcher {
 public:
  JobWatcher(Session& session, v1::FollowRequest request, OutputPrinter& printer)
      : session_(session), request_(std::move(request)), printer_(printer) {}

  // Aborted: it gave up watching, since the output is closed or the user is impatient.
  absl::StatusOr<v1::Job> Run();

  // Gives the job's output to `reader` instead of the printer.
  void DivertOutput(std::function<void(const v1::OutputBatch&)> reader) {
    reader_ = std::move(reader);
  }

  // For a callback, while Run is running. The job is still followed to its end.
  void Stop(bool kill);

  bool output_is_incomplete() const { return output_is_incomplete_; }

 private:
  // Returns why the call ended.
  absl::Status FollowOnce(const Callback& reached);
  void OnEvent(v1::FollowEvent event);
  void SendStop();

  Session& session_;
  v1::FollowRequest request_;
  OutputPrinter& printer_;
  std::function<void(const v1::OutputBatch&)> reader_;
  rpc::Stream<v1::FollowEvent, v1::FollowRequest> stream_;
  std::optional<absl::Status> closed_;
  std::optional<v1::Job> job_;
  bool output_is_incomplete_ = false;
  std::optional<v1::StopRequest> stop_;
  rpc::Stream<v1::Job, v1::StopRequest> stop_call_;
  absl::Status given_up_;
};

}  // namespace coord::cli
