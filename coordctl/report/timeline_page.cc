#include "coordctl/report/timeline_page.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "coordctl/output/large_messages.h"
#include "coordctl/report/page.h"

namespace coord {
namespace {

constexpr char kPage[] =
#include "timeline_page.inc"
    ;

// All of a task but its times, listed once however many tasks share it.
class TaskKinds {
 public:
  size_t IndexOf(const v1::StageTask& task) {
    const auto [entry, is_new] = indexes_.try_emplace(
        Key(task.name(), task.stage_type(), task.micro_batches_merged(), task.from_path()),
        json_.size());
    if (is_new) {
      v1::StageTask kind = task;
      kind.clear_start_ns();
      kind.clear_duration_ns();
      json_.push_back(PageJson(kind));
    }
    return entry->second;
  }

  std::string Json() const { return absl::StrCat("[", absl::StrJoin(json_, ","), "]"); }

 private:
  using Key = std::tuple<absl::string_view, absl::string_view, bool, bool>;
  absl::flat_hash_map<Key, size_t> indexes_;
  std::vector<std::string> json_;
};

// As JSON's numbers, the times would lose their last digits, and be slow to load by the million.
template <typename Spans, typename KindOf>
std::string Pack(const Spans& spans, int64_t origin_ns, KindOf kind_of) {
  std::string times;
  std::vector<size_t> kinds;
  for (const auto& span : spans) {
    for (const uint64_t time : {static_cast<uint64_t>(span.start_ns()) - origin_ns,
                                static_cast<uint64_t>(span.duration_ns())}) {
      for (int shift = 0; shift < 64; shift += 8) times += static_cast<char>(time >> shift);
    }
    kinds.push_back(kind_of(span));
  }
  return absl::StrCat("[\"", absl::Base64Escape(times), "\",[", absl::StrJoin(kinds, ","), "]]");
}

int64_t FirstStart(const v1::Timeline& timeline) {
  std::optional<int64_t> first;
  const auto consider = [&first](const auto& spans) {
    if (!spans.empty()) first = std::min(first.value_or(INT64_MAX), spans[0].start_ns());
  };
  for (const v1::Timeline::Rank& rank : timeline.ranks()) {
    consider(rank.tasks());
    consider(rank.micro_batches());
  }
  return first.value_or(0);
}

}  // namespace

// web/timeline/model.js reads this.
std::string TimelinePage(const v1::Timeline& timeline) {
  const int64_t origin_ns = FirstStart(timeline);
  TaskKinds kinds;
  const auto kind_of_task = [&kinds](const v1::StageTask& task) { return kinds.IndexOf(task); };
  const auto kind_of_batch = [](const v1::MicroBatch& batch) -> size_t { return batch.kind(); };
  std::string spans;
  for (const v1::Timeline::Rank& rank : timeline.ranks()) {
    absl::StrAppend(&spans, spans.empty() ? "[" : ",[", Pack(rank.tasks(), origin_ns, kind_of_task),
                    ",", Pack(rank.micro_batches(), origin_ns, kind_of_batch), "]");
  }
  using Rank = v1::Timeline::Rank;
  v1::Timeline summary;
  cli::MergeAllBut(timeline, {v1::Timeline::kRanksFieldNumber}, summary);
  for (const Rank& rank : timeline.ranks()) {
    cli::MergeAllBut(rank, {Rank::kTasksFieldNumber, Rank::kMicroBatchesFieldNumber},
                     *summary.add_ranks());
  }
  return PageWithData(
      kPage, absl::StrCat(R"({"timeline":)", PageJson(summary), R"(,"origin_ns":")", origin_ns,
                          R"(","task_kinds":)", kinds.Json(), R"(,"spans":[)", spans, "]}"));
}

}  // namespace coord
