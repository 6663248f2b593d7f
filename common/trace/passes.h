// Finds the forward and backward passes among one process's spans.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "common/trace/span.h"

namespace coord::trace {

// Joins the threads of one process into one sorted list, without what only looks like a pass of
// its own, such as a forward that is recomputed during a backward.
Spans JoinThreads(std::vector<Spans> threads);

struct Passes {
  Spans spans;          // kForward and kBackward, sorted.
  bool merged = false;  // One of them may stand for several micro-batches.
};

// `spans` is a stretch of what JoinThreads gives, within one task or between two. Where nothing
// marks the forwards they are found from the model's operators: if there is a backward, or with
// `expect_forwards`.
Passes FindPasses(absl::Span<const Span> spans, bool expect_forwards);

}  // namespace coord::trace
