#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace coord::trace {

// Times stay within these, the year 2096 at the latest, so that no difference of two overflows.
inline constexpr int64_t kLatestTime = 4'000'000'000'000'000'000;
inline constexpr int64_t kEarliestTime = -kLatestTime;

// What a span's name says about the job.
enum class Role : uint8_t {
  kNone,
  kStage,
  kStep,
  kForward,        // A whole pass, or one module's part in it.
  kBackward,       // A whole pass, or one layer's if such spans also lie within forwards.
  kLayer,          // One layer: in a forward, or recomputed in a backward.
  kMicroBatch,     // A forward and its backward together.
  kForwardBegins,  // FSDP2 has only hooks, and no span that covers a pass.
  kModuleEnds,
  kBackwardEnds,
  kAutograd,  // One node of a backward.
  kSeed,      // The gradient that backward() starts from.
  kTransfer,  // A send or a receive, as between pipeline stages.
  kOptimizer,
  kOp,
  kModelOp,  // An operator that only a model's layers run.
};

inline constexpr int32_t kNoNumber = -1;

struct Span {
  int64_t start = 0;
  int64_t end = 0;
  // A stage's index in Markers, a step's number (also on a pass), or a node's sequence number.
  int32_t number = kNoNumber;
  Role role = Role::kNone;

  bool Holds(const Span& other) const { return start <= other.start && other.end <= end; }
  bool IsOp() const { return role == Role::kOp || role == Role::kModelOp; }
};

using Spans = std::vector<Span>;

// By start, with each span before those that it holds.
inline void Sort(Spans& spans) {
  std::sort(spans.begin(), spans.end(), [](const Span& a, const Span& b) {
    if (a.start != b.start) return a.start < b.start;
    return a.end != b.end ? a.end > b.end : a.role < b.role;
  });
}

// Adds `span` unless the last one holds it. Sorted input so leaves only its outermost spans.
inline void AddOutermost(Spans& spans, const Span& span) {
  if (spans.empty() || !spans.back().Holds(span)) spans.push_back(span);
}

}  // namespace coord::trace
