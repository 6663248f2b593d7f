// Real traces are read in tests/e2e/test_timeline.py.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/trace/reduce.h"
#include "common/trace/timeline.h"

namespace coord::trace {

using Events = std::vector<std::string>;

inline constexpr int64_t kMs = 1'000'000;
inline constexpr int64_t kBase = 217 * 7'889'238'000'000'000;
inline constexpr char kNode[] = "autograd::engine::evaluate_function: MmBackward0";
inline constexpr char kFsdpForward[] = "FullyShardedDataParallel.forward";

// Times are in milliseconds, and `name` goes in as it is.
inline std::string X(absl::string_view name, int start, int end, absl::string_view args = "",
                     int tid = 1, int pid = 7) {
  return absl::StrFormat(
      R"({"ph": "X", "name": "%s", "pid": %d, "tid": %d, "ts": %d, "dur": %d, "args": {%s}})", name,
      pid, tid, start * 1000, (end - start) * 1000, args);
}

inline std::string Node(int start, int end, int sequence = -1) {
  return X(kNode, start, end, absl::StrCat(R"("Sequence number": )", sequence), /*tid=*/2);
}

// As PyTorch wrote it until 2025, with the base time last.
inline std::string Trace(const Events& events, int rank = 0) {
  return absl::StrCat(R"({"distributedInfo": {"groups": [{"rank": 9}], "rank": )", rank,
                      "},\n\"traceEvents\": [\n", absl::StrJoin(events, ",\n"),
                      "\n], \"baseTimeNanoseconds\": ", kBase, "}");
}

inline v1::Timeline Load(const std::vector<std::string>& traces,
                         const v1::MarkerTables& markers = {}) {
  std::vector<HostTraces> hosts;
  for (const std::string& trace : traces) {
    hosts.push_back({.traces = ReduceJson(trace, markers)});
    for (auto& file : *hosts.back().traces.mutable_files()) {
      file.set_path(absl::StrCat("file", hosts.size()));
    }
  }
  return BuildTimeline(std::move(hosts));
}

template <typename Timed>
std::string Range(const Timed& timed) {
  const int64_t start = timed.start_ns() % kBase;
  return absl::StrCat(start / kMs, "-", (start + timed.duration_ns()) / kMs);
}

// "name:0-9 ...", with a '?' where the micro-batches may be merged.
inline std::string Tasks(const v1::Timeline& timeline, int row = 0) {
  if (row >= timeline.ranks_size()) return "no such row";
  return absl::StrJoin(timeline.ranks(row).tasks(), " ", [](std::string* out, const auto& task) {
    absl::StrAppend(out, task.name(), ":", Range(task), task.micro_batches_merged() ? "?" : "");
  });
}

inline std::vector<std::string> Notes(const v1::Timeline& timeline) {
  std::vector<std::string> notes;
  for (const v1::TraceNote& note : timeline.notes()) {
    notes.push_back(
        absl::StrCat(note.data_lost() ? "lost " : "", note.place(), ": ", note.message()));
  }
  return notes;
}

}  // namespace coord::trace
