// Profilers write a few spans with zero or garbage for a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/trace/span.h"

namespace coord::trace {

// Keeps count of when a file has spans, to find the few that lie far from all the others.
class StrayFinder {
 public:
  // Spans that were counted one after another, each within a second of those before.
  struct Bucket {
    int64_t start = 0;
    int64_t end = 0;
    uint64_t spans = 0;
  };
  struct Strays {
    Span body;  // Holds every span but the strays.
    uint64_t count = 0;
  };

  // Runs for every event. Returns whether the span took a new bucket, and so more memory.
  bool Count(int64_t start, int64_t end) {
    const bool is_new = start < earliest_ || end > latest_;
    if (is_new) {
      Open(start, end);
    } else {
      Bucket& last = buckets_.back();
      last = {std::min(last.start, start), std::max(last.end, end), last.spans + 1};
      earliest_ = last.start - kReach;
      latest_ = last.end + kReach;
    }
    return is_new;
  }

  // `marks` are the file's stages and steps, which may lie further out than other spans.
  std::optional<Strays> Find(const Spans& marks) const;

 private:
  static constexpr int64_t kReach = 1'000'000'000;

  void Open(int64_t start, int64_t end);

  std::vector<Bucket> buckets_;
  // The last bucket takes the spans between these.
  int64_t earliest_ = INT64_MAX;
  int64_t latest_ = INT64_MIN;
};

}  // namespace coord::trace
