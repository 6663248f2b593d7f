#include "coordctl/commands/output_options.h"

#include "common/os/file.h"

namespace coord::cli {

void OutputOptions::Declare(Flags& flags, std::string rank_filter_names) {
  flags.Parsed(std::move(rank_filter_names), "LIST",
               "Show the output of these ranks only: 0 or 0-3,8", ranks_, ParseIndexList);
  flags.Switch("--no-prefix", "Leave out the [rank] before each line", no_prefix_);
  flags.Text("--log", "FILE", "Append a timestamped copy of what is shown to this file", log_);
}

v1::OutputQuery OutputOptions::Query() const {
  v1::OutputQuery query;
  query.mutable_ranks()->Add(ranks_.begin(), ranks_.end());
  return query;
}

absl::StatusOr<std::unique_ptr<OutputPrinter>> OutputOptions::OpenPrinter(EventLoop& loop,
                                                                          int out_fd) const {
  Fd log;
  if (has_log()) {
    ASSIGN_OR_RETURN(log, OpenFile(log_, O_WRONLY | O_CREAT | O_APPEND));
  }
  return std::make_unique<OutputPrinter>(loop, !no_prefix_, std::move(log), out_fd);
}

}  // namespace coord::cli
