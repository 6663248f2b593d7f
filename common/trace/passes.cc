#include "common/trace/passes.h"

#include <algorithm>
#include <deque>
#include <optional>

namespace coord::trace {
namespace {

using Stretch = absl::Span<const Span>;

bool Has(Stretch spans, Role role) {
  return std::ranges::find(spans, role, &Span::role) != spans.end();
}

// Whether a time lies within any of some sorted spans, for times that do not decrease.
class Within {
 public:
  explicit Within(Stretch spans) : rest_(spans) {}

  bool operator()(int64_t time) {
    while (!rest_.empty() && rest_.front().end <= time) rest_.remove_prefix(1);
    return !rest_.empty() && rest_.front().start <= time;
  }

 private:
  Stretch rest_;
};

Spans MarkedForwards(Stretch spans) {
  Spans found;
  std::optional<size_t> hooked;  // The forward that FSDP2's hooks are still adding to.
  std::optional<size_t> bare;    // The micro-batch in which no forward has been marked yet.
  for (const Span& span : spans) {
    if (bare && span.start >= found[*bare].end) bare.reset();
    const bool begins = span.role == Role::kForward || span.role == Role::kForwardBegins;
    if (begins && bare) {
      found[*bare].role = Role::kNone;
      bare.reset();
    }
    if (begins || span.role == Role::kMicroBatch) {
      if (span.role == Role::kForwardBegins) hooked = found.size();
      if (span.role == Role::kMicroBatch) bare = found.size();
      const int32_t step = span.role == Role::kForward ? span.number : kNoNumber;
      found.push_back({span.start, span.end, step, Role::kForward});
    } else if (span.role == Role::kModuleEnds && hooked) {
      found[*hooked].end = std::max(found[*hooked].end, span.end);
    } else if (span.role == Role::kAutograd || span.role == Role::kBackward) {
      if (bare) found[*bare].end = span.start;
      hooked = bare = std::nullopt;
    }
  }
  Spans outermost;
  for (const Span& span : found) {
    if (span.role == Role::kForward) AddOutermost(outermost, span);
  }
  return outermost;
}

// A forward is a run of operators, some of a model's, that no transfer or backward interrupts.
Spans InferredForwards(Stretch spans) {
  Spans forwards;
  std::optional<Span> run;
  const auto finish = [&] {
    if (run && run->role == Role::kForward) forwards.push_back(*run);
    run.reset();
  };
  for (const Span& span : spans) {
    if (span.IsOp()) {
      if (!run) run = {span.start, span.end};
      run->end = std::max(run->end, span.end);
      if (span.role == Role::kModelOp) run->role = Role::kForward;
    } else if (span.role == Role::kTransfer || span.role == Role::kAutograd ||
               span.role == Role::kBackward || span.role == Role::kOptimizer) {
      finish();
    }
  }
  finish();
  return forwards;
}

// A backward is a run of autograd's nodes. The engine takes them from the newest to the oldest, so
// a node that is newer than the run's first belongs to a later micro-batch.
Passes AutogradBackwards(Stretch spans, Stretch forwards) {
  Passes found = {.merged = true};
  Within in_forward(forwards);
  bool open = false;
  int32_t newest = kNoNumber;
  for (const Span& span : spans) {
    for (; !forwards.empty() && forwards.front().start <= span.start; forwards.remove_prefix(1)) {
      open = false;
    }
    if (span.role == Role::kAutograd && !in_forward(span.start)) {
      if (!open || (newest >= 0 && span.number > newest)) {
        found.spans.push_back({span.start, span.end, kNoNumber, Role::kBackward});
        newest = kNoNumber;
      }
      open = true;
      newest = std::max(newest, span.number);
      if (newest >= 0) found.merged = false;
      found.spans.back().end = std::max(found.spans.back().end, span.end);
    } else if (span.role == Role::kBackwardEnds && open) {
      found.spans.back().end = std::max(found.spans.back().end, span.end);
      open = false;
    } else if (span.role == Role::kTransfer || span.role == Role::kSeed ||
               span.role == Role::kOptimizer) {
      open = false;
    }
  }
  return found;
}

struct MarkedPasses : Passes {
  bool by_layers = false;
};

// Where each forward holds a span for each layer, the same number of such spans outside any forward
// make its backward. Pipelines run backwards in the order of their forwards.
MarkedPasses MarkedBackwards(Stretch spans, Stretch forwards) {
  Spans marks;
  for (const Span& span : spans) {
    if (span.role == Role::kBackward || span.role == Role::kLayer) AddOutermost(marks, span);
  }
  MarkedPasses found;
  std::deque<size_t> layers;  // Of the forwards that await their backward.
  const Span* counting = nullptr;
  size_t missing = 0;  // From the latest backward.
  for (const Span& mark : marks) {
    while (!forwards.empty() && forwards.front().end <= mark.start) forwards.remove_prefix(1);
    if (!forwards.empty() && forwards.front().Holds(mark)) {
      if (counting != &forwards.front()) layers.push_back(0);
      counting = &forwards.front();
      ++layers.back();
      found.by_layers = true;
      found.merged |= missing != 0;
      missing = 0;
    } else if (missing != 0) {
      found.spans.back().end = mark.end;
      --missing;
    } else if (!layers.empty()) {
      found.spans.push_back({mark.start, mark.end, mark.number, Role::kBackward});
      missing = layers.front() - 1;
      layers.pop_front();
    } else if (mark.role == Role::kBackward && !found.by_layers) {
      found.spans.push_back(mark);
    } else {
      found.merged = true;
    }
  }
  found.merged |= missing != 0;
  return found;
}

}  // namespace

Spans JoinThreads(std::vector<Spans> threads) {
  Spans all;
  for (size_t index = 0; index < threads.size(); ++index) {
    for (Span& span : threads[index]) {
      if (span.IsOp()) span.number = static_cast<int32_t>(index);
    }
    if (all.size() < threads[index].size()) all.swap(threads[index]);
    all.insert(all.end(), threads[index].begin(), threads[index].end());
    threads[index] = Spans();
  }
  Sort(all);

  // On a card, autograd has a thread of its own, so these go by time alone.
  int64_t autograd_end = kEarliestTime;
  int64_t backward_end = kEarliestTime;
  int64_t optimizer_end = kEarliestTime;
  std::vector<size_t> operators(threads.size());
  for (Span& span : all) {
    const bool is_mark = span.role == Role::kBackward || span.role == Role::kLayer;
    const bool is_task = span.role == Role::kStage || span.role == Role::kStep;
    const bool is_forward = span.role == Role::kForward || span.role == Role::kForwardBegins;
    if ((span.start < autograd_end && !is_mark && !is_task) ||
        (span.start < backward_end && (is_forward || span.IsOp())) ||
        (span.start < optimizer_end && span.IsOp())) {
      if (span.role == Role::kAutograd) autograd_end = std::max(autograd_end, span.end);
      span.role = Role::kNone;
    }
    if (span.role == Role::kAutograd) autograd_end = span.end;
    if (span.role == Role::kBackward) backward_end = std::max(backward_end, span.end);
    if (span.role == Role::kOptimizer) optimizer_end = std::max(optimizer_end, span.end);
    if (span.IsOp()) ++operators[span.number];
  }
  // The other threads load data or communicate.
  const auto model_thread = std::ranges::max_element(operators) - operators.begin();
  std::erase_if(all, [&](const Span& span) {
    return span.role == Role::kNone || (span.IsOp() && span.number != model_thread);
  });
  return all;
}

Passes FindPasses(Stretch spans, bool expect_forwards) {
  Spans forwards = MarkedForwards(spans);
  const bool inferred = forwards.empty() && (expect_forwards || Has(spans, Role::kAutograd) ||
                                             Has(spans, Role::kBackward));
  if (inferred) forwards = InferredForwards(spans);

  Passes found = AutogradBackwards(spans, forwards);
  const bool paired = found.spans.size() == forwards.size();
  found.merged &= !found.spans.empty() && found.spans.size() < forwards.size();
  // Recomputed layers are only a part of their backward, so autograd's spans are better if they
  // tell as many apart.
  MarkedPasses marked = MarkedBackwards(spans, forwards);
  if (found.spans.empty() || (!marked.spans.empty() && !(marked.by_layers && paired))) {
    found = std::move(static_cast<Passes&>(marked));
  }
  if (inferred && !forwards.empty()) {
    found.merged |=
        found.spans.empty() ? !Has(spans, Role::kTransfer) : found.spans.size() != forwards.size();
  }
  found.spans.insert(found.spans.end(), forwards.begin(), forwards.end());
  Sort(found.spans);
  return found;
}

}  // namespace coord::trace
