#include "coordctl/report/timeline_text.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text/display.h"
#include "common/text/json.h"
#include "common/text/table.h"
#include "common/trace/timeline.h"
#include "coordctl/output/cells.h"

namespace coord {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kMostRanks = 16;

// Three digits, as times here run from microseconds to hours.
std::string Time(int64_t nanoseconds) {
  const auto value = static_cast<double>(nanoseconds);
  if (value >= 999.5e9) return FormatElapsed(absl::Nanoseconds(nanoseconds));
  if (value >= 999.5e6) return absl::StrFormat("%.3gs", value / 1e9);
  return absl::StrFormat("%.3gms", value / 1e6);
}

std::string Percent(double share) { return absl::StrFormat("%.0f%%", 100 * share); }

std::string RankName(absl::string_view label, absl::string_view host) {
  return absl::StrCat(label, host.empty() ? "" : " on ", host);
}

std::string MarkedLabel(const v1::Timeline::Rank& rank) {
  return absl::StrCat(rank.label(), rank.cut_off() ? " (cut off)" : "");
}

std::string RankName(const v1::Timeline::Rank& rank) {
  return RankName(MarkedLabel(rank), rank.host());
}

std::string Heading(const v1::Timeline& timeline) {
  std::set<std::string> hosts;
  for (const v1::Timeline::Rank& rank : timeline.ranks()) hosts.insert(rank.host());
  hosts.erase("");
  return absl::StrCat("Framework ", Printable(timeline.framework()), ", back end ",
                      Printable(timeline.backend()), ": ", Count(timeline.ranks_size(), "rank"),
                      hosts.empty() ? "" : " on " + Count(hosts.size(), "host"),
                      timeline.job_time_ns() == 0 ? "" : ", " + Time(timeline.job_time_ns()), " (",
                      Count(timeline.files(), "file"), ", ", FormatBytes(timeline.bytes()), ", ",
                      Count(timeline.spans(), "span"), ")\n");
}

std::string Stages(const v1::Timeline& timeline) {
  if (timeline.stages().empty()) return "No stage or step is marked; --markers FILE adds names.\n";
  Rows rows = {{"STAGE", "TYPE", "RUNS", "TIME", "SHARE", "MEAN", "LONGEST", "STRAGGLER"}};
  std::string findings;
  for (const v1::Timeline::Stage& stage : timeline.stages()) {
    const v1::Timeline::Straggler& straggler = stage.straggler();
    const std::string who =
        stage.has_straggler() ? RankName(timeline.ranks(static_cast<int>(straggler.row()))) : "-";
    rows.push_back({stage.name(), stage.stage_type(), absl::StrCat(stage.runs()),
                    Time(stage.wall_ns()), Percent(stage.share()), Time(stage.mean_ns()),
                    Time(stage.max_ns()), who});
    if (!stage.has_straggler()) continue;
    absl::StrAppend(&findings, Printable(stage.name()), ": ", Printable(who), " was ",
                    Time(straggler.delay_ns()), " behind over ", straggler.runs(), " of ",
                    Count(stage.runs(), "run"), "; the others waited ", Time(straggler.cost_ns()),
                    " in all.\n");
  }
  return absl::StrCat(FormatTable(std::move(rows)), findings.empty() ? "" : "\n", findings);
}

std::string Ranks(const v1::Timeline& timeline) {
  std::vector<int> shown(timeline.ranks_size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater<>(), [&](int row) {
    return timeline.ranks(row).idle_share() + timeline.ranks(row).bubble_share();
  });
  shown.resize(std::min(shown.size(), kMostRanks));
  std::ranges::sort(shown);

  Rows rows = {{"HOST", "RANK", "TASKS", "FORWARDS", "BACKWARDS", "IDLE", "BUBBLE"}};
  for (const int row : shown) {
    const v1::Timeline::Rank& rank = timeline.ranks(row);
    const auto forwards =
        std::ranges::count(rank.micro_batches(), v1::MicroBatch::FORWARD, &v1::MicroBatch::kind);
    const bool has_work = !rank.tasks().empty() || !rank.micro_batches().empty();
    rows.push_back({cli::OrDash(rank.host()), MarkedLabel(rank), absl::StrCat(rank.tasks_size()),
                    absl::StrCat(forwards), absl::StrCat(rank.micro_batches_size() - forwards),
                    has_work ? Percent(rank.idle_share()) : "-",
                    rank.bubble_known() ? Percent(rank.bubble_share()) : "-"});
  }
  std::string text = FormatTable(std::move(rows));
  if (std::ssize(shown) < timeline.ranks_size()) {
    absl::StrAppend(&text, "These ", shown.size(), " wait most; -o json has all ",
                    timeline.ranks_size(), ".\n");
  }
  return text;
}

// The table of ranks may have no room for them.
std::string CutRanks(const v1::Timeline& timeline) {
  std::vector<std::string> names;
  for (const v1::Timeline::Rank& rank : timeline.ranks()) {
    if (rank.cut_off()) names.push_back(Printable(RankName(rank.label(), rank.host())));
  }
  if (names.empty()) return "";
  return absl::StrCat("\nCut off: ", JoinSome(names),
                      ". Idle and bubble are of the time that a trace covers.\n");
}

}  // namespace

std::string TimelineText(const v1::Timeline& timeline) {
  return absl::StrCat(Heading(timeline), "\n", Stages(timeline), "\n", Ranks(timeline),
                      CutRanks(timeline));
}

std::string NoteText(const v1::TraceNote& note) {
  std::vector<std::string> parts = {note.host(), note.file(), note.place(), note.message()};
  std::erase(parts, "");
  return absl::StrJoin(parts, ": ");
}

std::string PerfettoTrace(const v1::Timeline& timeline) {
  // Viewers read times as doubles, which keep nanoseconds only near zero.
  const int64_t base = timeline.min_time_ns();
  const auto micros = [](int64_t nanoseconds) {
    return absl::StrFormat("%d.%03d", nanoseconds / 1000, nanoseconds % 1000);
  };
  std::string json = absl::StrCat(R"({"traceName":")", trace::kOwnTraceName,
                                  R"(","baseTimeNanoseconds":)", base, R"(,"traceEvents":[)");
  const char* separator = "\n";
  int pid = 0;
  const auto add = [&](int tid, absl::string_view name, const std::string& rest) {
    absl::StrAppend(&json, std::exchange(separator, ",\n"), R"({"pid":)", pid, R"(,"tid":)", tid,
                    R"(,"name":)", JsonString(name), ",", rest, "}");
  };
  const auto describe = [&](int tid, const char* what, const char* key, const std::string& value) {
    add(tid, what, absl::StrFormat(R"("ph":"M","args":{"%s":%s})", key, value));
  };
  const auto span = [&](int tid, absl::string_view name, absl::string_view kind, auto& timed) {
    add(tid, name,
        absl::StrFormat(R"("ph":"X","cat":%s,"ts":%s,"dur":%s)", JsonString(kind),
                        micros(timed.start_ns() - base), micros(timed.duration_ns())));
  };
  for (const v1::Timeline::Rank& rank : timeline.ranks()) {
    // Perfetto takes a thread's id to be unique among all processes.
    const int tasks = pid += 2;
    const int passes = tasks + 1;
    describe(tasks, "process_name", "name", JsonString(RankName(rank)));
    describe(tasks, "process_sort_index", "sort_index", absl::StrCat(pid));
    describe(tasks, "thread_name", "name", R"("stages")");
    describe(passes, "thread_name", "name", R"("micro-batches")");
    for (const v1::StageTask& task : rank.tasks())
      span(tasks, task.name(), task.stage_type(), task);
    for (const v1::MicroBatch& batch : rank.micro_batches()) {
      const bool forward = batch.kind() == v1::MicroBatch::FORWARD;
      span(passes, forward ? "forward" : "backward", "micro-batch", batch);
    }
  }
  json += "\n]}\n";
  return json;
}

}  // namespace coord
