#include "common/trace/timeline.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/trace/analysis.h"
#include "common/trace/span.h"

namespace coord::trace {
namespace {

using File = v1::ReducedTraces::File;
using Process = v1::ReducedTraces::Process;

// PyTorch's base time is always a multiple of this, a quarter of a year.
constexpr int64_t kBasePeriod = 7'889'238'000'000'000;
// Longer than a profiler takes to write one stage's trace before the next stage starts.
constexpr absl::Duration kLongestPause = absl::Minutes(10);

struct HostFile {
  const HostTraces* from;
  File* file;

  const std::string& host() const { return from->host.empty() ? file->host() : from->host; }
};

// One process of one file.
struct Piece {
  HostFile source;
  Process* process;
  std::string label;
  std::optional<Interval> work;  // From its first task or micro-batch to its last.

  bool SameRank(const Piece& other) const {
    return source.host() == other.source.host() && label == other.label;
  }
};

int64_t Clamped(absl::int128 time) {
  return static_cast<int64_t>(std::clamp<absl::int128>(time, kEarliestTime, kLatestTime));
}

// Also brings into range what another host has sent.
void Shift(File& file, absl::int128 by) {
  const auto shift = [by](auto& timed) {
    const int64_t start = Clamped(by + timed.start_ns());
    const int64_t end = Clamped(by + timed.start_ns() + timed.duration_ns());
    timed.set_start_ns(start);
    timed.set_duration_ns(std::max<int64_t>(0, end - start));
  };
  file.set_min_time_ns(Clamped(by + file.min_time_ns()));
  file.set_max_time_ns(Clamped(by + file.max_time_ns()));
  for (Process& process : *file.mutable_processes()) {
    std::ranges::for_each(*process.mutable_tasks(), shift);
    std::ranges::for_each(*process.mutable_micro_batches(), shift);
  }
}

std::string Label(const Process& process, const File& file) {
  std::string label = process.name().empty() ? file.path() : process.name();
  if (process.rank() >= 0) label = absl::StrCat("rank ", process.rank());
  if (process.driver()) label = "driver";
  return process.group().empty() ? label : absl::StrCat(label, " of ", process.group());
}

std::optional<Interval> WorkOf(const Process& process) {
  std::optional<Interval> work;
  const auto add = [&work](const auto& timed) {
    const int64_t end = timed.start_ns() + timed.duration_ns();
    if (!work) work = {timed.start_ns(), end};
    work = {std::min(work->first, timed.start_ns()), std::max(work->second, end)};
  };
  std::ranges::for_each(process.tasks(), add);
  std::ranges::for_each(process.micro_batches(), add);
  return work;
}

bool RowOrder(const Piece& a, const Piece& b) {
  const auto differ = [](const std::string& x, const std::string& y) -> std::optional<bool> {
    if (x == y) return std::nullopt;
    return NaturalOrder()(x, y);
  };
  if (const auto less = differ(a.source.host(), b.source.host())) return *less;
  if (const auto less = differ(a.process->group(), b.process->group())) return *less;
  // As unsigned, those without a rank come last.
  const uint32_t rank_a = a.process->rank();
  const uint32_t rank_b = b.process->rank();
  if (rank_a != rank_b) return rank_a < rank_b;
  return differ(a.label, b.label).value_or(a.work < b.work);
}

class Builder {
 public:
  v1::Timeline Build(std::vector<HostTraces>& hosts) && {
    GatherNotes(hosts);
    std::vector<HostFile> files = DistinctFiles(hosts);
    SetClocks(files);
    std::vector<Piece> pieces;
    const std::set<int32_t> workers = WorkersRanks(files);
    for (const HostFile& source : files) {
      const File& file = *source.file;
      Widen(timeline_, file, timeline_.files() == 0);
      timeline_.set_files(timeline_.files() + 1);
      timeline_.set_bytes(timeline_.bytes() + file.bytes());
      timeline_.set_spans(timeline_.spans() + file.spans());
      for (Process& process : *source.file->mutable_processes()) {
        process.set_rank(std::max(process.rank(), -1));
        // A driver has no rank, unless it has inherited a RANK variable that a worker also has.
        process.set_driver(process.driver() &&
                           (process.rank() < 0 || workers.contains(process.rank())));
        if (process.driver()) process.set_rank(-1);
        pieces.push_back({source, &process, Label(process, file), WorkOf(process)});
      }
    }
    std::ranges::stable_sort(pieces, RowOrder);
    SetFrameworkAndBackend(pieces);
    for (size_t index = 0; index < pieces.size(); ++index) {
      if (index != 0 && !pieces[index].SameRank(pieces[index - 1])) lanes_.clear();
      Place(pieces[index]);
    }
    NoteLimits();
    NoteRanksApart();
    Analyse(sources_, timeline_);
    return std::move(timeline_);
  }

 private:
  template <typename Ranged>
  static void Widen(Ranged& ranged, const File& file, bool first) {
    if (first || file.min_time_ns() < ranged.min_time_ns()) {
      ranged.set_min_time_ns(file.min_time_ns());
    }
    if (first || file.max_time_ns() > ranged.max_time_ns()) {
      ranged.set_max_time_ns(file.max_time_ns());
    }
  }

  void Note(const HostFile* source, std::string message) {
    v1::TraceNote& note = *timeline_.add_notes();
    note.set_message(std::move(message));
    if (source == nullptr) return;
    note.set_host(source->from->host);
    note.set_file(source->file->path());
  }

  void GatherNotes(const std::vector<HostTraces>& hosts) {
    std::set<std::tuple<std::string, std::string, std::string>> seen;
    for (const HostTraces& host : hosts) {
      for (const v1::TraceNote& note : host.traces.notes()) {
        // What has a place was found within a file, which may be a shared one.
        const bool is_new = seen.emplace(note.file(), note.place(), note.message()).second;
        if (!is_new && !note.place().empty()) continue;
        v1::TraceNote& added = *timeline_.add_notes();
        added = note;
        added.set_host(host.host);
      }
    }
  }

  static std::vector<HostFile> DistinctFiles(std::vector<HostTraces>& hosts) {
    std::vector<HostFile> files;
    std::map<std::tuple<std::string, uint64_t, int64_t, int64_t>, size_t> indexes;
    for (HostTraces& host : hosts) {
      for (File& file : *host.traces.mutable_files()) {
        const auto [entry, is_new] = indexes.try_emplace(
            {file.path(), file.bytes(), file.min_time_ns(), file.max_time_ns()}, files.size());
        if (is_new) files.push_back({&host, &file});
        if (ShortHostName(file.host()) == ShortHostName(host.host))
          files[entry->second] = {&host, &file};
      }
    }
    return files;
  }

  static std::set<int32_t> WorkersRanks(const std::vector<HostFile>& files) {
    std::set<int32_t> ranks;
    for (const HostFile& source : files) {
      for (const Process& process : source.file->processes()) {
        if (!process.driver() && process.group().empty()) ranks.insert(process.rank());
      }
    }
    return ranks;
  }

  void SetClocks(const std::vector<HostFile>& files) {
    const auto whole = std::ranges::find_if(
        files, [](const HostFile& source) { return !source.file->base_time_lost(); });
    const int64_t known = whole == files.end() ? 0 : whole->file->min_time_ns();
    for (const HostFile& source : files) {
      absl::int128 base = 0;
      if (source.file->base_time_lost()) {
        const absl::int128 gap = absl::int128(known) - source.file->min_time_ns();
        if (gap > 0) base = (gap + kBasePeriod / 2) / kBasePeriod * kBasePeriod;
        Note(&source, base == 0 ? "it has no base time, so its times are not Unix times"
                                : "it has no base time, and was given that of the other files");
      }
      Shift(*source.file, base - source.from->clock_offset_ns);
    }
  }

  void SetFrameworkAndBackend(const std::vector<Piece>& pieces) {
    std::map<std::string, uint64_t> frameworks;
    std::set<std::string> backends;
    for (const Piece& piece : pieces) {
      for (const auto& [name, tasks] : piece.process->frameworks()) frameworks[name] += tasks;
      backends.insert(piece.process->backends().begin(), piece.process->backends().end());
    }
    const auto most = std::ranges::max_element(frameworks, {}, [](auto& f) { return f.second; });
    timeline_.set_framework(frameworks.empty() ? "unknown" : most->first);
    timeline_.set_backend(backends.empty() ? "unknown" : absl::StrJoin(backends, "+"));
  }

  static bool IsCopy(const Piece& a, const Piece& b) {
    const auto name = [](const Piece& piece) {
      return piece.process->tasks().empty() ? "" : piece.process->tasks(0).name();
    };
    return a.work == b.work && name(a) == name(b) && a.process->name() == b.process->name() &&
           a.source.file->min_time_ns() == b.source.file->min_time_ns() &&
           a.source.file->spans() == b.source.file->spans() && a.source.file != b.source.file;
  }

  // A rank's files follow each other in one row. Those that run at once are different processes,
  // as when an actor and a critic each have a rank 0, and get a row each.
  void Place(const Piece& piece) {
    for (const Lane& lane : lanes_) {
      if (!IsCopy(*lane.latest, piece)) continue;
      return Note(&piece.source, "skipped: it repeats " + lane.latest->source.file->path());
    }
    auto lane = std::ranges::find_if(lanes_, [&](const Lane& candidate) {
      const std::optional<Interval>& work = candidate.latest->work;
      return !work || !piece.work || work->second <= piece.work->first;
    });
    if (lane == lanes_.end()) {
      NoteSameProcess(piece);
      v1::Timeline::Rank& rank = *timeline_.add_ranks();
      rank.set_host(piece.source.host());
      rank.set_rank(piece.process->rank());
      rank.set_label(piece.label);
      if (!lanes_.empty()) absl::StrAppend(rank.mutable_label(), " (", lanes_.size() + 1, ")");
      rank.set_clock_offset_ns(piece.source.from->clock_offset_ns);
      lane = lanes_.insert(lanes_.end(), {&rank, &piece, sources_.size()});
      sources_.emplace_back().is_driver = piece.process->driver();
    }
    lane->latest = &piece;
    v1::Timeline::Rank& rank = *lane->rank;
    const File& file = *piece.source.file;
    Widen(rank, file, rank.files().empty());
    rank.add_files(file.path());
    if (file.cut_off()) rank.set_cut_off(true);
    sources_[lane->row].files.push_back({{file.min_time_ns(), file.max_time_ns()}, file.cut_off()});
    rank.mutable_tasks()->MergeFrom(piece.process->tasks());
    rank.mutable_micro_batches()->MergeFrom(piece.process->micro_batches());
    *piece.process->mutable_micro_batches() = google::protobuf::RepeatedPtrField<v1::MicroBatch>();
    if (piece.process->micro_batches_merged()) merged_.insert(&rank);
  }

  void NoteSameProcess(const Piece& piece) {
    for (const Lane& lane : lanes_) {
      if (piece.source.host().empty() || lane.latest->process->name() != piece.process->name())
        continue;
      return Note(&piece.source, absl::StrCat("it records the same process at the same time as ",
                                              lane.latest->source.file->path(),
                                              ", so that rank counts twice; leave one out"));
    }
  }

  void NoteRanksApart() {
    std::vector<const v1::Timeline::Rank*> ranks;
    for (const v1::Timeline::Rank& rank : timeline_.ranks()) ranks.push_back(&rank);
    std::ranges::stable_sort(ranks, {}, &v1::Timeline::Rank::min_time_ns);
    const v1::Timeline::Rank* last = nullptr;  // To end, of those before `rank`.
    for (const v1::Timeline::Rank* rank : ranks) {
      if (last != nullptr &&
          absl::Nanoseconds(rank->min_time_ns() - last->max_time_ns()) > kLongestPause) {
        return Note(nullptr,
                    absl::StrCat(rank->files(0), " starts long after ", *last->files().rbegin(),
                                 " ends, and no rank spans both; if they are of different runs or "
                                 "clocks, the idle times and shares are wrong"));
      }
      if (last == nullptr || rank->max_time_ns() > last->max_time_ns()) last = rank;
    }
  }

  void NoteLimits() {
    if (!merged_.empty()) {
      Note(nullptr,
           absl::StrCat("micro-batches cannot all be told apart on ", Count(merged_.size(), "rank"),
                        ", so a pass may stand for several; to part them, wrap each in "
                        "record_function(f\"micro_batch{i}\")"));
    }
    const auto from_path = std::ranges::count_if(timeline_.ranks(), [](const auto& rank) {
      return std::ranges::any_of(rank.tasks(), &v1::StageTask::from_path);
    });
    if (from_path != 0) {
      Note(nullptr, absl::StrCat("traces of ", Count(from_path, "rank"),
                                 " have no stage marker; each is shown whole, as the stage that "
                                 "its path names"));
    }
  }

  struct Lane {
    v1::Timeline::Rank* rank;
    const Piece* latest;
    size_t row;
  };

  v1::Timeline timeline_;
  std::vector<Lane> lanes_;  // The rows of the rank that is being placed.
  std::vector<RankSource> sources_;
  std::set<const v1::Timeline::Rank*> merged_;
};

}  // namespace

std::string ShortHostName(const std::string& name) {
  return absl::AsciiStrToLower(name.substr(0, name.find('.')));
}

v1::Timeline BuildTimeline(std::vector<HostTraces> hosts) { return Builder().Build(hosts); }

}  // namespace coord::trace
