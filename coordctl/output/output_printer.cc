#include "coordctl/output/output_printer.h"

#include "absl/time/clock.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

constexpr size_t kMostQueuedBytes = 2 * kMiB;
constexpr size_t kWorthAWrite = 32 * kKiB;

std::string Timestamp(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ ", time, absl::UTCTimeZone());
}

std::string RankPrefix(const v1::OutputChunk& chunk) {
  return absl::StrCat("[", chunk.rank(), "] ");
}

std::string LogPrefix(const v1::OutputChunk& chunk) {
  return absl::StrCat(Timestamp(absl::FromUnixNanos(chunk.time_ns())),
                      chunk.channel() == v1::CHANNEL_STDERR ? "err " : "out ", RankPrefix(chunk));
}

LineAssembler ConsoleLines(int fd, bool rank_prefix) {
  const auto no_prefix = [](const v1::OutputChunk&) { return std::string(); };
  return LineAssembler(
      {.prefix = rank_prefix ? RankPrefix : +no_prefix, .terminal = isatty(fd) != 0});
}

}  // namespace

OutputPrinter::OutputPrinter(EventLoop& loop, bool rank_prefix, Fd log, int out_fd)
    : log_file_(std::move(log)),
      out_{out_fd, ConsoleLines(out_fd, rank_prefix)},
      err_{STDERR_FILENO, ConsoleLines(STDERR_FILENO, rank_prefix)},
      log_{log_file_.get(), LineAssembler({.prefix = LogPrefix})},
      writer_(loop) {}

void OutputPrinter::Print(const v1::OutputBatch& batch) {
  for (const v1::OutputChunk& chunk : batch.chunks()) {
    if (log_file_.valid()) log_.lines.Add(chunk, log_.text);
    if (chunk.pruned_bytes() > 0) {
      for (Destination* console : {&out_, &err_}) console->lines.Add(chunk, console->text);
      Notice(absl::StrCat("gap: about ", FormatBytes(chunk.pruned_bytes()),
                          " of the output of rank ", chunk.rank(),
                          " was pruned (see coord-agent --log-limit)"));
      continue;
    }
    const bool is_error = chunk.channel() == v1::CHANNEL_STDERR;
    // The two may well be one terminal or file, where their order shows.
    Submit(is_error ? out_ : err_);
    Destination& console = is_error ? err_ : out_;
    console.text.reserve(chunk.data().size() * 9 / 8);  // With room for most jobs' prefixes.
    console.lines.Add(chunk, console.text);
    if (console.text.size() >= kWorthAWrite) Submit(console);
  }
  for (Destination* destination : {&log_, &out_, &err_}) Submit(*destination);
}

void OutputPrinter::Notice(absl::string_view text) {
  err_.text += Remark(text);
  if (log_file_.valid()) log_.text += Timestamp(absl::Now()) + Remark(text);
  for (Destination* destination : {&log_, &out_, &err_}) Submit(*destination);
}

void OutputPrinter::Finish() {
  for (Destination* destination : {&log_, &out_, &err_}) {
    destination->lines.Flush(destination->text);
    Submit(*destination);
  }
}

bool OutputPrinter::congested() const { return writer_.queued_bytes() > kMostQueuedBytes; }

void OutputPrinter::Submit(Destination& destination) {
  writer_.Write(destination.fd, std::exchange(destination.text, {}));
}

}  // namespace coord::cli
