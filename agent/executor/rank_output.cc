#include "agent/executor/rank_output.h"

#include "common/os/clock.h"

namespace coord::executor {

absl::StatusOr<Fd> RankOutput::OpenPipe(v1::Channel channel) {
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  Source& source = sources_[channel == v1::CHANNEL_STDOUT ? 0 : 1];
  source.channel = channel;
  source.pipe = std::move(pipe.read);
  fcntl(source.pipe.get(), F_SETFL, O_NONBLOCK);
  source.watch.emplace(loop_, source.pipe.get(), [this, &source] { Read(source); });
  return std::move(pipe.write);
}

bool RankOutput::Read(Source& source) {
  if (!source.watch) return false;
  char buffer[spool::kMaxRecordData];
  const ssize_t count = read(source.pipe.get(), buffer, sizeof buffer);
  if (count < 0) return false;
  Append(source, absl::string_view(buffer, count));
  if (count == 0) source.watch.reset();
  return count > 0;
}

void RankOutput::Append(Source& source, absl::string_view data) {
  const int64_t now_ns = WallNanos();
  if (!data.empty() || source.mid_line) written_(log_.Append(source.channel, now_ns, data));
  if (data.empty()) return;
  source.mid_line = data.back() != '\n';
  if (source.channel == v1::CHANNEL_STDERR) error_tail_.Append(now_ns, data);
}

void RankOutput::Drain() {
  // Enough for the largest pipe and its end. A live writer could otherwise keep us here for ever.
  constexpr size_t kMostReads = kMiB / spool::kMaxRecordData + 1;
  for (Source& source : sources_) {
    for (size_t reads = 0; reads < kMostReads && Read(source);) ++reads;
  }
}

void RankOutput::SetPaused(bool paused) {
  for (Source& source : sources_) {
    if (source.watch) source.watch->SetEnabled(!paused);
  }
}

}  // namespace coord::executor
