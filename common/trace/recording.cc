#include "common/trace/recording.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/text/display.h"

namespace coord::trace {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
// A longer span may have a garbage time, and must not take the operators in it along when it goes.
constexpr int64_t kLongestCover = 3600 * kSecond;

bool Covers(const Span& span) {
  if (span.end - span.start > kLongestCover) return false;
  return span.IsOp() || span.role == Role::kAutograd || span.role == Role::kForward ||
         span.role == Role::kOptimizer;
}

template <typename Map>
auto& Entry(Map& map, absl::string_view id, size_t& count) {
  const auto [entry, is_new] = map.try_emplace(std::string(id.substr(0, kMaxNameBytes)));
  count += is_new;
  return *entry;
}

}  // namespace

bool Recording::Add(const Meaning& meaning, absl::string_view pid, absl::string_view tid,
                    int64_t start, int64_t duration) {
  if (start < kEarliestTime || start > kLatestTime) return false;
  if (duration < 0 || duration > kLatestTime - start) return false;
  const int64_t end = start + duration;
  ++spans;
  min_time = std::min(min_time, start);
  max_time = std::max(max_time, end);
  if (stray_finder_.Count(start, end)) Charge(1);
  if (meaning.role == Role::kNone && meaning.backends == 0) return true;
  Thread& thread = ThreadOf(pid, tid);
  thread.backends |= meaning.backends;
  if (meaning.role != Role::kNone) Keep(thread, {start, end, meaning.number, meaning.role});
  return true;
}

// Most of a trace is operators within operators. Profilers write them in the order in which they
// start or end, so looking at the neighbours is enough to let nearly all of them go.
void Recording::Keep(Thread& thread, Span span) {
  Spans& kept = thread.spans;
  if (Covers(span)) {
    if (thread.cover != 0) {
      Span& cover = kept[thread.cover - 1];
      if ((span.IsOp() || span.role == cover.role) && cover.Holds(span)) {
        if (cover.IsOp() && span.role == Role::kModelOp) cover.role = Role::kModelOp;
        return;
      }
    }
    for (; !kept.empty() && kept.back().IsOp() && span.Holds(kept.back()); --kept_) {
      if (span.IsOp() && kept.back().role == Role::kModelOp) span.role = Role::kModelOp;
      kept.pop_back();
    }
    thread.cover = kept.size() + 1;
  }
  kept.push_back(span);
  Charge(1);
}

Recording::Process& Recording::ProcessOf(absl::string_view pid) {
  return Entry(processes, pid, ids_).second;
}

Recording::Thread& Recording::ThreadOf(absl::string_view pid, absl::string_view tid) {
  if (latest_ == nullptr || latest_ids_ != std::pair(pid, tid)) {
    auto& [process_id, process] = Entry(processes, pid, ids_);
    auto& [thread_id, thread] = Entry(process.threads, tid, ids_);
    latest_ids_ = {process_id, thread_id};
    latest_ = &thread;
  }
  return *latest_;
}

void Recording::NoteCutOff(std::string place, std::string message) {
  cut_off = true;
  notes.push_back({std::move(place), std::move(message)});
}

void Recording::NoteFull(std::string place) {
  NoteCutOff(std::move(place),
             absl::StrCat("skipped the rest: one file may have ", kMaxKeptSpans,
                          " markers and outermost operators, on ", kMaxThreads, " threads"));
}

void Recording::NoteUnfinished(std::string place, uint64_t count) {
  if (count == 0) return;
  notes.push_back({std::move(place), absl::StrCat("skipped ", Count(count, "span"),
                                                  " still open when the recording ended")});
}

void Recording::DropStrays() {
  std::vector<Spans*> kept;
  Spans marks;
  for (auto& [pid, process] : processes) {
    for (auto& [tid, thread] : process.threads) {
      kept.push_back(&thread.spans);
      for (const Span& span : thread.spans) {
        if (span.role == Role::kStage || span.role == Role::kStep) marks.push_back(span);
      }
    }
  }
  const std::optional<StrayFinder::Strays> strays = std::exchange(stray_finder_, {}).Find(marks);
  if (!strays) return;
  const Span& body = strays->body;
  for (Spans* each : kept) {
    std::erase_if(*each, [&body](const Span& span) { return !body.Holds(span); });
  }
  spans -= strays->count;
  min_time = body.start;
  max_time = body.end;
  notes.push_back({"", absl::StrCat("skipped ", Count(strays->count, "span"),
                                    " with a stray time, far from all the others")});
}

}  // namespace coord::trace
