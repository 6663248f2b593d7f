#pragma once

#include <memory>
#include <string>

#include "common/flags/flags.h"
#include "common/text/index_list.h"
#include "coordctl/output/output_printer.h"

namespace coord::cli {

// How `launch` and `logs` show a job's output.
class OutputOptions {
 public:
  void Declare(Flags& flags, std::string rank_filter_names);

  v1::OutputQuery Query() const;
  absl::StatusOr<std::unique_ptr<OutputPrinter>> OpenPrinter(EventLoop& loop,
                                                             int out_fd = STDOUT_FILENO) const;
  bool has_log() const { return !log_.empty(); }

 private:
  IndexList ranks_;
  bool no_prefix_ = false;
  std::string log_;
};

}  // namespace coord::cli
