#include "common/trace/analysis.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "absl/types/span.h"
#include "common/trace/markers.h"

namespace coord::trace {
namespace {

// A rank that is behind by less than either of these is within the noise.
constexpr int64_t kLeastDelay = 1'000'000;
constexpr int64_t kLeastDelayPercent = 5;
// More than hosts' clocks differ by, if anything sets them.
constexpr int64_t kLongestGapInRun = 10'000'000'000;

// One rank's task.
struct Part {
  int row = 0;
  const v1::StageTask* task = nullptr;
  int64_t busy = 0;        // In micro-batches.
  bool pipelined = false;  // It ran one backward straight after another.
  bool cut = false;        // Some of what it did may be lost with the end of its file.

  int64_t start() const { return task->start_ns(); }
  int64_t duration() const { return task->duration_ns(); }
  int64_t end() const { return start() + duration(); }
};
using Parts = std::vector<Part>;

int64_t Plus(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

double Share(int64_t part, int64_t whole) {
  return whole > 0 ? std::min(1.0, static_cast<double>(part) / static_cast<double>(whole)) : 0;
}

// The time that any of some intervals covers.
class Coverage {
 public:
  explicit Coverage(std::vector<Interval> intervals) {
    std::ranges::sort(intervals);
    int64_t reached = INT64_MIN;
    for (const auto& [start, end] : intervals) {
      const int64_t from = std::max(start, reached);
      if (end <= from) continue;
      pieces_.push_back({from, end, total_});
      total_ += end - from;
      reached = end;
    }
  }

  int64_t total() const { return total_; }

  int64_t Within(Interval window) const {
    return std::max<int64_t>(0, Before(window.second) - Before(window.first));
  }

 private:
  struct Piece {
    int64_t start;
    int64_t end;
    int64_t covered_before;
  };

  int64_t Before(int64_t time) const {
    const auto piece = std::ranges::upper_bound(pieces_, time, {}, &Piece::end);
    if (piece == pieces_.end()) return total_;
    return piece->covered_before + (std::max(time, piece->start) - piece->start);
  }

  std::vector<Piece> pieces_;  // In order, and none overlaps another.
  int64_t total_ = 0;
};

template <typename Timed>
Interval TimeOf(const Timed& timed) {
  return {timed.start_ns(), timed.start_ns() + timed.duration_ns()};
}

// Its tasks or, if it has none, the time from its first micro-batch to its last.
std::vector<Interval> WorkOf(const v1::Timeline::Rank& rank) {
  std::vector<Interval> work;
  for (const v1::StageTask& task : rank.tasks()) work.push_back(TimeOf(task));
  if (work.empty() && !rank.micro_batches().empty()) {
    work.emplace_back(rank.micro_batches(0).start_ns(),
                      TimeOf(*rank.micro_batches().rbegin()).second);
  }
  return work;
}

// What is left of a file that is cut off.
struct Cut {
  Interval turn;           // From its start to that of the rank's next file.
  int64_t tasks_end = 0;   // Up to when it shows every task,
  int64_t passes_end = 0;  // and every micro-batch.
};
using Cuts = std::vector<Cut>;  // By time.

const Cut* CutAt(const Cuts& cuts, int64_t time) {
  const auto cut =
      std::ranges::partition_point(cuts, [time](const Cut& c) { return c.turn.second <= time; });
  return cut != cuts.end() && cut->turn.first <= time ? &*cut : nullptr;
}

// Those that start within `turn`, of `items` that are sorted by start.
template <typename Timed>
absl::Span<const Timed* const> StartingIn(const google::protobuf::RepeatedPtrField<Timed>& items,
                                          Interval turn) {
  const absl::Span<const Timed* const> all(items.data(), items.size());
  const auto index = [all](int64_t time) -> size_t {
    return std::ranges::lower_bound(all, time, {}, &Timed::start_ns) - all.begin();
  };
  return all.first(index(turn.second)).subspan(index(turn.first));
}

using PassStarts = std::map<v1::MicroBatch::Kind, std::vector<int64_t>>;

PassStarts SortedPassStarts(const v1::Timeline& timeline) {
  PassStarts starts;
  for (const v1::Timeline::Rank& rank : timeline.ranks()) {
    for (const auto& batch : rank.micro_batches()) starts[batch.kind()].push_back(batch.start_ns());
  }
  for (auto& [kind, times] : starts) std::ranges::sort(times);
  return starts;
}

Cut MeasureCut(const v1::Timeline::Rank& rank, Interval turn, const PassStarts& starts) {
  Cut cut = {turn, turn.first, INT64_MAX};
  for (const v1::StageTask* task : StartingIn(rank.tasks(), turn)) {
    cut.tasks_end = std::max(cut.tasks_end, TimeOf(*task).second);
  }
  // Profilers write one thread after another, so forwards and backwards may stop at different
  // times. A kind that the file lacks is missed from when any rank has one.
  for (const auto& [kind, times] : starts) {
    const auto first = std::ranges::lower_bound(times, turn.first);
    int64_t end = first == times.end() ? INT64_MAX : *first;
    for (const v1::MicroBatch* batch : StartingIn(rank.micro_batches(), turn)) {
      if (batch->kind() == kind) end = TimeOf(*batch).second;
    }
    cut.passes_end = std::min(cut.passes_end, end);
  }
  return cut;
}

// For each row.
std::vector<Cuts> FindCuts(const std::vector<RankSource>& sources, const v1::Timeline& timeline) {
  std::vector<Cuts> cuts(sources.size());
  if (std::ranges::none_of(timeline.ranks(), &v1::Timeline::Rank::cut_off)) return cuts;
  const PassStarts starts = SortedPassStarts(timeline);
  for (int row = 0; row < timeline.ranks_size(); ++row) {
    std::map<int64_t, bool> cut_by_start;
    for (const RankSource::File& file : sources[row].files)
      cut_by_start[file.time.first] |= file.cut_off;
    for (const auto& [start, cut_off] : cut_by_start) {
      if (!cut_off) continue;
      const auto next = cut_by_start.upper_bound(start);
      const Interval turn = {start, next == cut_by_start.end() ? INT64_MAX : next->first};
      cuts[row].push_back(MeasureCut(timeline.ranks(row), turn, starts));
    }
  }
  return cuts;
}

// Also sets the rank's bubble time.
Parts MeasureTasks(int row, const Cuts& cuts, v1::Timeline::Rank& rank) {
  Parts parts;
  int64_t whole = 0;
  int64_t busy = 0;
  auto batch = rank.micro_batches().begin();
  for (const Interval& work : WorkOf(rank)) {
    Part part = {.row = row};
    std::vector<Interval> passes;
    bool after_backward = false;
    for (; batch != rank.micro_batches().end() && batch->start_ns() < work.second; ++batch) {
      if (batch->start_ns() < work.first) continue;
      passes.push_back(TimeOf(*batch));
      const bool backward = batch->kind() == v1::MicroBatch::BACKWARD;
      part.pipelined |= std::exchange(after_backward, backward) && backward;
    }
    Interval known = work;
    const Cut* cut = CutAt(cuts, work.first);
    if (cut != nullptr) known.second = std::clamp(cut->passes_end, work.first, work.second);
    if (!passes.empty()) {
      whole = Plus(whole, known.second - known.first);
      rank.set_bubble_known(true);
    }
    part.busy = Coverage(std::move(passes)).Within(known);
    busy = Plus(busy, part.busy);
    if (rank.tasks().empty()) break;
    part.task = &rank.tasks(static_cast<int>(parts.size()));
    part.cut = cut != nullptr && (part.task->from_path() || cut->passes_end <= work.second);
    parts.push_back(part);
  }
  rank.set_bubble_ns(whole - busy);
  rank.set_bubble_share(Share(whole - busy, whole));
  return parts;
}

// Whether some of `run` start long after all that came before them have ended.
bool HasGap(const Parts& run) {
  int64_t end = run[0].end();
  for (const Part& part : run) {
    if (part.start() - end > kLongestGapInRun) return true;
    end = std::max(end, part.end());
  }
  return false;
}

// Which tasks of one name ran together. `parts` is sorted by start.
std::vector<Parts> SplitIntoRuns(const Parts& parts) {
  std::map<int, size_t> counts;
  std::vector<Parts> runs;
  for (const Part& part : parts) {
    const size_t turn = counts[part.row]++;
    if (turn == runs.size()) runs.emplace_back();
    runs[turn].push_back(part);
  }
  // Going by turns needs no common clock, but it does need every rank to have every run.
  if (runs.size() * counts.size() == parts.size() && std::ranges::none_of(runs, HasGap)) {
    return runs;
  }
  runs.clear();
  std::set<int> rows;
  int64_t end = INT64_MIN;
  for (const Part& part : parts) {
    if (part.start() >= end || rows.contains(part.row)) {
      runs.emplace_back();
      rows.clear();
      end = part.end();
    }
    runs.back().push_back(part);
    rows.insert(part.row);
    end = std::max(end, part.end());
  }
  return runs;
}

// A rank is behind another by the lesser of these two differences. A rank that waits in a
// collective takes longer but ends no later, and one whose clock is ahead ends later but takes no
// longer.
struct Pace {
  int64_t end = 0;
  int64_t duration = 0;

  int64_t Behind(const Pace& other) const {
    return std::max<int64_t>(0, std::min(end - other.end, duration - other.duration));
  }
};

// The median of all but the greatest.
template <typename Item, typename Value>
int64_t MedianOfOthers(std::vector<Item> items, Value value) {
  const auto middle = items.begin() + (items.size() - 2) / 2;
  std::ranges::nth_element(items, middle, {}, value);
  return std::invoke(value, *middle);
}

void BlameRun(Parts run, std::map<int, v1::Timeline::Straggler>& stragglers) {
  // A marker's own times outlast a cut, and are all that counts in a stage without micro-batches.
  const bool has_passes = std::ranges::any_of(run, [](const Part& part) { return part.busy > 0; });
  std::erase_if(run, [has_passes](const Part& part) {
    return part.cut && (has_passes || part.task->from_path());
  });
  if (run.size() < 2) return;
  // A pipeline's first stage always ends last. The one that holds it up is the one that works most.
  const bool pipelined = std::ranges::any_of(run, &Part::pipelined) &&
                         std::ranges::all_of(run, [](const Part& part) { return part.busy > 0; });
  std::vector<Pace> paces;
  for (const Part& part : run) {
    paces.push_back(pipelined ? Pace{part.busy, part.busy} : Pace{part.end(), part.duration()});
  }
  const Pace usual = {MedianOfOthers(paces, &Pace::end), MedianOfOthers(paces, &Pace::duration)};
  const auto slowest =
      std::ranges::max_element(paces, {}, [&](const Pace& pace) { return pace.Behind(usual); });
  const int64_t delay = slowest->Behind(usual);
  const int64_t length = MedianOfOthers(run, &Part::duration);
  if (delay < std::max(kLeastDelay, length / 100 * kLeastDelayPercent)) return;

  v1::Timeline::Straggler& straggler = stragglers[run[slowest - paces.begin()].row];
  straggler.set_runs(straggler.runs() + 1);
  straggler.set_delay_ns(Plus(straggler.delay_ns(), delay));
  for (const Pace& other : paces) {
    straggler.set_cost_ns(Plus(straggler.cost_ns(), slowest->Behind(other)));
  }
}

// `parts` is sorted by start.
void AddStage(const std::string& name, const Parts& parts, v1::Timeline& timeline) {
  v1::Timeline::Stage& stage = *timeline.add_stages();
  stage.set_name(name);
  stage.set_stage_type(parts[0].task->stage_type());
  std::map<std::string, Parts> by_name;  // Steps have their numbers in their names.
  std::vector<Interval> times;
  std::set<int> rows;
  int64_t total = 0;
  for (const Part& part : parts) {
    by_name[part.task->name()].push_back(part);
    times.push_back(TimeOf(*part.task));
    rows.insert(part.row);
    total = Plus(total, part.duration());
    stage.set_max_ns(std::max(stage.max_ns(), part.duration()));
  }
  stage.set_ranks(rows.size());
  stage.set_wall_ns(Coverage(std::move(times)).total());
  stage.set_share(Share(stage.wall_ns(), timeline.job_time_ns()));
  stage.set_mean_ns(total / std::ssize(parts));

  std::map<int, v1::Timeline::Straggler> stragglers;
  for (const auto& [task_name, named] : by_name) {
    for (const Parts& run : SplitIntoRuns(named)) {
      stage.set_runs(stage.runs() + 1);
      BlameRun(run, stragglers);
    }
  }
  for (auto& [row, straggler] : stragglers) {
    if (straggler.cost_ns() <= stage.straggler().cost_ns()) continue;
    straggler.set_row(row);
    straggler.set_host(timeline.ranks(row).host());
    straggler.set_rank(timeline.ranks(row).rank());
    *stage.mutable_straggler() = std::move(straggler);
  }
}

void SetJobAndIdleTimes(const Coverage& recorded, const std::vector<Cuts>& cuts,
                        v1::Timeline& timeline) {
  Interval window = {INT64_MAX, INT64_MIN};
  for (const v1::Timeline::Rank& rank : timeline.ranks()) {
    for (const auto& [start, end] : WorkOf(rank)) {
      window = {std::min(window.first, start), std::max(window.second, end)};
    }
  }
  timeline.set_job_time_ns(recorded.Within(window));
  for (int row = 0; row < timeline.ranks_size(); ++row) {
    v1::Timeline::Rank& rank = *timeline.mutable_ranks(row);
    std::vector<Interval> work = WorkOf(rank);
    if (work.empty()) continue;
    int64_t known = timeline.job_time_ns();
    for (const Cut& cut : cuts[row]) {
      known -= recorded.Within(
          {std::max(cut.tasks_end, window.first), std::min(cut.turn.second, window.second)});
    }
    rank.set_idle_ns(std::max<int64_t>(0, known - Coverage(std::move(work)).total()));
    rank.set_idle_share(Share(rank.idle_ns(), known));
  }
}

}  // namespace

void Analyse(const std::vector<RankSource>& sources, v1::Timeline& timeline) {
  const std::vector<Cuts> cuts = FindCuts(sources, timeline);
  std::vector<Interval> recorded;
  for (const RankSource& source : sources) {
    for (const RankSource::File& file : source.files) recorded.push_back(file.time);
  }
  SetJobAndIdleTimes(Coverage(std::move(recorded)), cuts, timeline);
  Parts all;
  std::set<std::string> workers_types;
  for (int row = 0; row < timeline.ranks_size(); ++row) {
    v1::Timeline::Rank& rank = *timeline.mutable_ranks(row);
    for (const Part& part : MeasureTasks(row, cuts[row], rank)) {
      all.push_back(part);
      if (!sources[row].is_driver) workers_types.insert(part.task->stage_type());
    }
  }
  std::ranges::stable_sort(all, {}, &Part::start);

  std::set<std::string> types;
  std::vector<std::string> names;
  std::map<std::string, Parts> stages;
  for (const Part& part : all) {
    const std::string& type = part.task->stage_type();
    if (types.insert(type).second) timeline.add_stage_types(type);
    // A driver's span of a stage that the workers also mark would count it twice.
    if (sources[part.row].is_driver && workers_types.contains(type)) continue;
    const std::string& full = part.task->name();
    const std::string name = type == kStepType ? full.substr(0, full.find('#')) : full;
    if (!stages.contains(name)) names.push_back(name);
    stages[name].push_back(part);
  }
  for (const std::string& name : names) AddStage(name, stages[name], timeline);
}

}  // namespace coord::trace
