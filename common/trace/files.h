// Where profilers put their files, and what they say through names.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/trace/markers.h"

namespace coord::trace {

struct FoundFile {
  std::string path;
  uint64_t size = 0;
  bool named = false;   // By the user, and not found in a folder.
  std::string problem;  // Why it cannot be read.
  int64_t written_ns = 0;
};

struct Search {
  // Files in folders that were last written before this Unix time are passed over in silence.
  int64_t written_since_ns = 0;
  // For folders that may hold anything: passes over hidden folders, installed software and huge
  // folders, and gives up after so many names.
  bool bounded = false;
};

// Each file once, however many links lead to it, in natural order within each folder.
std::vector<FoundFile> FindTraceFiles(absl::Span<const std::string> paths, const Search& search);

// By a file's name alone. Ascend's profiler writes both of these for one run, side by side.
bool IsAscendDatabase(const std::string& name);
bool IsTraceView(const std::string& name);

// For what a trace does not say itself.
struct PathFacts {
  int32_t rank = -1;
  int32_t stage = kNoNumber;
  std::string group;
  std::string host;
  std::string host_pid;  // If set, `host` is right only if the trace has this process.
};

PathFacts ReadPathFacts(const std::string& path, const Markers& markers);

// The N of "rank N", "rank_N" and the like, or -1.
int32_t RankInName(absl::string_view name);

}  // namespace coord::trace
