// The table of nccl-tests: reading theirs, and writing ours with the same columns.
#pragma once

#include <string>

#include "common/status/status.h"
#include "coord/v1/probe.pb.h"

namespace coord::probe {

// Reads what a program such as all_reduce_perf printed, in any release's columns and among other
// lines. Without its footer the outcome is TIMED_OUT, or LIBRARY_ERROR if it reported a failure.
// A row's `wrong` is absent if values were not checked. InvalidArgument: it is no such output.
absl::StatusOr<v1::ProbeResult> ReadNcclTests(absl::string_view text);

// Whole lines. The footer is for a result that has the rows of one collective.
std::string FormatHeading(v1::Collective collective);
std::string FormatRow(const v1::SweepRow& row);
std::string FormatFooter(const v1::ProbeResult& result);

}  // namespace coord::probe
