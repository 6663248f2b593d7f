// From profilers' files to the few spans that a timeline shows.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "coord/v1/timeline.pb.h"

namespace coord::trace {

struct FoundFile;

struct Progress {
  uint64_t files_done = 0;
  uint64_t files = 0;
  uint64_t bytes_done = 0;  // As stored, so before unpacking.
  uint64_t bytes = 0;
};

struct ReduceOptions {
  // The user's own, which win over the built-in ones.
  v1::MarkerTables markers;
  // How many files to read at once; 0 for one on each usable CPU, up to 16.
  int threads = 0;
  // Called on the caller's thread, twice a second for as long as the work lasts.
  std::function<void(const Progress&)> progress;
};

// Reads files, and the traces anywhere under folders. Whatever cannot be read becomes a note.
v1::ReducedTraces ReduceTraces(absl::Span<const std::string> paths, const ReduceOptions& options);

// The same for files that have been found already.
v1::ReducedTraces ReduceFiles(absl::Span<const FoundFile> files, const ReduceOptions& options);

// The same for one JSON trace that is in memory. It touches no file, so it suits a fuzzer.
v1::ReducedTraces ReduceJson(absl::string_view json, const v1::MarkerTables& own_markers = {});

}  // namespace coord::trace
