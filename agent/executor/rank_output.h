#pragma once

#include <array>
#include <optional>

#include "agent/executor/error_tail.h"
#include "agent/spool/output_log.h"
#include "common/loop/event_loop.h"
#include "common/os/file.h"

namespace coord::executor {

// Moves one rank's standard output and error from pipes to its log.
class RankOutput {
 public:
  // `written` follows each record, with whether it reached the disk.
  RankOutput(EventLoop& loop, spool::OutputWriter log,
             std::function<void(const absl::Status&)> written)
      : loop_(loop), log_(std::move(log)), written_(std::move(written)) {}

  // Returns the end of the pipe that the rank writes to.
  absl::StatusOr<Fd> OpenPipe(v1::Channel channel);

  // As if the rank had written it.
  void AddToStderr(absl::string_view data) { Append(sources_[1], data); }

  // Takes what is in the pipes now, even while paused.
  void Drain();
  void SetPaused(bool paused);

  const ErrorTail& error_tail() const { return error_tail_; }

 private:
  struct Source {
    v1::Channel channel = v1::CHANNEL_UNSPECIFIED;
    Fd pipe;
    std::optional<ReadWatch> watch;
    bool mid_line = false;
  };

  // Returns whether there may be more.
  bool Read(Source& source);
  void Append(Source& source, absl::string_view data);

  EventLoop& loop_;
  spool::OutputWriter log_;
  std::function<void(const absl::Status&)> written_;
  std::array<Source, 2> sources_;
  ErrorTail error_tail_;
};

}  // namespace coord::executor
