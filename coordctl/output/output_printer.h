#pragma once

#include <string>

#include "common/os/fd.h"
#include "coordctl/output/background_writer.h"
#include "coordctl/output/line_assembler.h"

namespace coord::cli {

// Prints a job's output, with standard output and error kept apart, and copies it to a log file.
class OutputPrinter {
 public:
  // `log` may be invalid. The ranks' standard output goes to `out_fd`.
  OutputPrinter(EventLoop& loop, bool rank_prefix, Fd log, int out_fd = STDOUT_FILENO);

  void Print(const v1::OutputBatch& batch);
  // Something that coordctl has to say, in its place among the output.
  void Notice(absl::string_view text);
  // Prints the lines that were never ended.
  void Finish();

  // No more should be fetched for now.
  bool congested() const;
  bool idle() const { return writer_.queued_bytes() == 0; }
  absl::Status status() const { return writer_.status(); }

 private:
  struct Destination {
    int fd;
    LineAssembler lines;
    std::string text;
  };

  void Submit(Destination& destination);

  Fd log_file_;
  Destination out_;
  Destination err_;
  Destination log_;
  BackgroundWriter writer_;
};

}  // namespace coord::cli
