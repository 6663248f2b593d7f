// One reader for each family of formats. Each keeps what is sound, and notes the rest in the
// recording. NotFound: the input is sound, but no trace.
#pragma once

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "common/status/status.h"
#include "common/trace/markers.h"
#include "common/trace/recording.h"

namespace coord::trace {

inline constexpr size_t kMaxEventBytes = 16 << 20;

// Puts up to `size` further bytes in `buffer`, and returns how many: 0 at the end.
using ReadBytes = absl::FunctionRef<size_t(char* buffer, size_t size)>;

// Chrome's trace events, as PyTorch and Ascend's profiler write them.
absl::Status ReadJsonTrace(ReadBytes read, const Markers& markers, Recording& recording);

// A database of Ascend's profiler, or an export of Nsight Systems.
absl::Status ReadSqliteTrace(const std::string& path, const Markers& markers, Recording& recording);
// The same by way of a temporary file, as SQLite must seek.
absl::Status ReadSqliteTrace(ReadBytes read, const Markers& markers, Recording& recording);

}  // namespace coord::trace
