// What a reader keeps of one file, whatever its format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "common/trace/markers.h"
#include "common/trace/span.h"
#include "common/trace/strays.h"

namespace coord::trace {

inline constexpr size_t kMaxKeptSpans = 32'000'000;
inline constexpr size_t kMaxThreads = 65'536;
inline constexpr size_t kMaxNameBytes = 200;  // Of a host, a process or a thread; the rest is cut.

struct Note {
  std::string place;
  std::string message;
  bool data_lost = true;
};

class Recording {
 public:
  struct Thread {
    std::string name;
    Spans spans;  // In no order. Operators that lie within another may be left out.
    uint8_t backends = 0;
    size_t cover = 0;  // The latest of `spans` that can hold operators, counted from 1.
    Spans begun;       // For a format that gives a span's start and end apart.
  };
  struct Process {
    std::string name;
    // The spans of a card are copies of the host's. In a container, process 1 and card 1 are both.
    bool on_device = false;
    bool on_host = false;
    std::map<std::string, Thread, std::less<>> threads;
  };

  // Counts a span, and keeps it if it means something. False, and no more, if its times are absurd.
  bool Add(const Meaning& meaning, absl::string_view pid, absl::string_view tid, int64_t start,
           int64_t duration);

  Process& ProcessOf(absl::string_view pid);
  Thread& ThreadOf(absl::string_view pid, absl::string_view tid);

  // Counts spans that a reader holds on to, or lets go.
  void Charge(int count) { kept_ += count; }
  // A reader stops once this is so.
  bool Full() const { return kept_ > kMaxKeptSpans || ids_ > kMaxThreads; }
  // Says why the rest of the file, or of one of its tables, was not read.
  void NoteCutOff(std::string place, std::string message);
  void NoteFull(std::string place);
  void NoteUnfinished(std::string place, uint64_t count);

  // Once all is read, takes out the few spans whose times are far from all the others.
  void DropStrays();

  std::map<std::string, Process, std::less<>> processes;
  std::vector<Note> notes;
  std::string host;
  int32_t rank = -1;
  int64_t base_time = 0;  // To be added to every time.
  bool base_time_lost = false;
  bool cut_off = false;
  // Ascend's profiler spreads one process over several ids: its markers, its operators, CANN.
  bool ascend = false;
  uint64_t spans = 0;
  int64_t min_time = kLatestTime;
  int64_t max_time = kEarliestTime;

 private:
  void Keep(Thread& thread, Span span);

  StrayFinder stray_finder_;
  size_t kept_ = 0;
  size_t ids_ = 0;
  // Spans come in long runs from one thread.
  std::pair<absl::string_view, absl::string_view> latest_ids_;
  Thread* latest_ = nullptr;
};

}  // namespace coord::trace
