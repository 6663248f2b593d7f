#include "common/trace/timeline.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "common/flags/values.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "common/trace/markers.h"
#include "common/trace/reduce.h"
#include "coordctl/commands/command.h"
#include "coordctl/output/console.h"
#include "coordctl/output/report_file.h"
#include "coordctl/report/timeline_page.h"
#include "coordctl/report/timeline_text.h"
#include "coordctl/traces/job_timeline.h"

namespace coord::cli {
namespace {

constexpr size_t kMostNotes = 20;

// One line that rewrites itself on a terminal, and otherwise a line every five seconds.
class ProgressLine {
 public:
  void Show(const trace::Progress& progress) {
    const int64_t turn = turns_++;
    if (!on_terminal_ && turn % 10 != 1) return;
    const std::string text =
        absl::StrCat("read ", FormatBytes(progress.bytes_done), " of ", FormatBytes(progress.bytes),
                     ", ", progress.files_done, " of ", Count(progress.files, "file"));
    if (!on_terminal_) return Say(text);
    WriteAll(STDERR_FILENO, absl::StrCat(kClearLine, text)).IgnoreError();
  }

  void Clear() const {
    if (on_terminal_ && turns_ != 0) WriteAll(STDERR_FILENO, kClearLine).IgnoreError();
  }

 private:
  static constexpr absl::string_view kClearLine = "\r\x1b[K";

  const bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  int64_t turns_ = 0;
};

// Lost data comes first, lest a folder of other files hide it.
void SayNotes(const v1::Timeline& timeline) {
  std::vector<v1::TraceNote> notes(timeline.notes().begin(), timeline.notes().end());
  std::ranges::stable_partition(
      notes, [](const v1::TraceNote& note) { return note.data_lost() || note.file().empty(); });
  for (size_t index = 0; index < std::min(notes.size(), kMostNotes); ++index) {
    Say(NoteText(notes[index]));
  }
  if (notes.size() > kMostNotes) Say("-o json has ", Count(notes.size() - kMostNotes, "more note"));
}

// In "--html traces/*.json", the first trace stands where the output's name belongs.
absl::Status CheckIsNoTrace(absl::string_view flag, const std::string& path) {
  struct stat about;
  if (stat(path.c_str(), &about) != 0 || !S_ISREG(about.st_mode)) return absl::OkStatus();
  if (!absl::EndsWith(path, ".nsys-rep") && trace::ReduceTraces({path}, {}).files().empty()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(flag, " would overwrite the trace ", Quoted(path),
                                                 "; name the file to write after ", flag));
}

// Whether the user named stages, and no trace has any of them.
bool MarkersUnused(const v1::MarkerTables& markers, const v1::Timeline& timeline) {
  bool named = false;
  for (const v1::MarkerTable& table : markers.tables()) {
    for (const v1::MarkerTable::Stage& own : table.stages()) {
      named = true;
      for (const v1::Timeline::Stage& found : timeline.stages()) {
        const bool same_type = found.stage_type() == own.stage_type();
        if (same_type && absl::StartsWith(own.name(), found.name())) return false;
      }
    }
  }
  return named;
}

class Timeline : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    Flags::Option& paths =
        flags.Add("PATH", "PATH", "Traces of PyTorch, Ascend's profiler or nsys, or their folders",
                  [this](const std::string& path) {
                    paths_.push_back(path);
                    return absl::OkStatus();
                  });
    paths.repeatable = paths.takes_several = true;
    flags
        .Add("--markers", "FILE", "More names of stages and passes: ours or MindStudio's JSON",
             [this](const std::string& path) -> absl::Status {
               ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMiB));
               return WithContext(trace::ParseMarkerFile(text, options_.markers), path);
             })
        .repeatable = true;
    flags.Parsed("--job", "JOB", "Instead of PATH: have this job's nodes read its traces", job_,
                 ParseCount);
    flags.Text("--trace-dir", "DIR", "Where they are on its nodes (default: the job's directory)",
               trace_directory_);
    flags.Text("--html", "OUT", "Write a page that works offline", html_);
    flags.Text("--perfetto", "OUT", "Write a trace that Perfetto opens", perfetto_);
    flags.Parsed("--threads", "N", "Files to read at once (default: one per CPU, up to 16)",
                 options_.threads, ParseCount);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    if (paths_.empty() == (job_ == 0))
      return absl::InvalidArgumentError("name some traces or their folder, or else give --job");
    if (job_ == 0 && !trace_directory_.empty())
      return absl::InvalidArgumentError("--trace-dir goes with --job");
    if (job_ != 0 && options_.threads != 0)
      return absl::InvalidArgumentError("--threads cannot go with --job: the nodes do the reading");
    RETURN_IF_ERROR(CheckIsNoTrace("--html", html_));
    RETURN_IF_ERROR(CheckIsNoTrace("--perfetto", perfetto_));
    RETURN_IF_ERROR(CheckWritable(html_));
    RETURN_IF_ERROR(CheckWritable(perfetto_));
    if (job_ != 0) RETURN_IF_ERROR(context.Connect({.job = job_}));
    ASSIGN_OR_RETURN(const v1::Timeline timeline, Load(context.session));
    SayNotes(timeline);
    if (timeline.files() == 0) {
      return absl::NotFoundError("no trace could be read from " +
                                 (job_ == 0 ? JoinSome(paths_) : "the job's nodes"));
    }
    if (MarkersUnused(options_.markers, timeline))
      Say("no trace has any stage that --markers names");
    if (!html_.empty()) RETURN_IF_ERROR(SaveReport(html_, TimelinePage(timeline)));
    if (!perfetto_.empty()) RETURN_IF_ERROR(SaveReport(perfetto_, PerfettoTrace(timeline)));
    return context.Report(timeline, [&] { return TimelineText(timeline); });
  }

 private:
  absl::StatusOr<v1::Timeline> Load(Session& session) {
    ProgressLine line;
    options_.progress = [&line](const trace::Progress& progress) { line.Show(progress); };
    absl::StatusOr<v1::Timeline> timeline =
        job_ == 0 ? ReadPaths() : JobTimeline(session, job_, trace_directory_, options_);
    line.Clear();
    return timeline;
  }

  v1::Timeline ReadPaths() const {
    std::vector<trace::HostTraces> hosts(1);
    hosts[0].traces = trace::ReduceTraces(paths_, options_);
    return trace::BuildTimeline(std::move(hosts));
  }

  std::vector<std::string> paths_;
  uint64_t job_ = 0;
  std::string trace_directory_;
  std::string html_;
  std::string perfetto_;
  trace::ReduceOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeTimeline() { return std::make_unique<Timeline>(); }

}  // namespace coord::cli
