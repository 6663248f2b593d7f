#include "coordctl/traces/survey.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/job/plan.h"
#include "common/text/display.h"
#include "common/trace/files.h"
#include "common/trace/timeline.h"

namespace coord::cli {
namespace {

// The kernel dates files by a clock that moves in ticks.
constexpr int64_t kTickNs = 10'000'000;
// What opening a file costs, in bytes that could have been read meanwhile.
constexpr uint64_t kBytesPerOpen = 64 << 10;

// Its rank in the whole job, if it is of just one.
std::optional<uint32_t> RankOf(const v1::ReducedTraces::File& file) {
  std::optional<uint32_t> rank;
  for (const v1::ReducedTraces::Process& process : file.processes()) {
    if (process.rank() < 0) continue;
    if (rank || !process.group().empty()) return std::nullopt;
    rank = process.rank();
  }
  return rank;
}

v1::TraceNote& AddNote(v1::ReducedTraces& traces, std::string message, bool data_lost) {
  v1::TraceNote& note = *traces.add_notes();
  note.set_message(std::move(message));
  note.set_data_lost(data_lost);
  return note;
}

}  // namespace

TraceSurvey::TraceSurvey(const v1::Job& job, const Options& options)
    : job_(job), options_(options) {
  for (const v1::NodePlan& plan : job.plan().nodes()) {
    node_indexes_[plan.name()] = nodes_.size();
    nodes_.push_back({.plan = &plan});
  }
}

void TraceSurvey::Add(const std::string& name, const Outcome& outcome, v1::TraceReport report) {
  const auto index = node_indexes_.find(name);
  if (index == node_indexes_.end()) return;
  nodes_[index->second].outcome = outcome;
  if (!outcome.error().empty()) return;
  if (report.has_found()) AddListing(index->second, report.found());
  if (report.has_reduced()) AddResults(index->second, *report.mutable_reduced());
}

void TraceSurvey::AddListing(size_t node, const v1::TraceReport::Found& found) {
  nodes_[node].host_name = found.host_name();
  ++listings_;
  for (const v1::TraceFile& file : found.files()) {
    Entry& entry =
        entries_[{file.path(), file.size(), file.written_ns(), file.ends_crc(), file.problem()}];
    if (entry.seen_by.empty()) entry.listed = file;
    entry.seen_by.push_back(node);
  }
}

std::map<std::string, v1::TraceOrder> TraceSurvey::ShareOut() {
  std::vector<Entry*> unread;
  for (auto& [key, entry] : entries_) {
    if (!entry.read && entry.listed.problem().empty()) unread.push_back(&entry);
  }
  // Those with the least choice first, and then the largest.
  std::ranges::sort(unread, {}, [](const Entry* entry) {
    return std::tuple(entry->seen_by.size(), ~entry->listed.size(),
                      absl::string_view(entry->listed.path()));
  });
  std::vector<uint64_t> loads(nodes_.size());
  std::map<std::string, v1::TraceOrder> orders;
  for (Entry* entry : unread) {
    entry->reader.reset();
    for (const size_t node : entry->seen_by) {
      if (!nodes_[node].outcome.error().empty()) continue;
      if (!entry->reader || loads[node] < loads[*entry->reader]) entry->reader = node;
    }
    if (!entry->reader) continue;
    loads[*entry->reader] += entry->listed.size() + kBytesPerOpen;
    *orders[nodes_[*entry->reader].plan->name()].mutable_reduce()->add_files() = entry->listed;
  }
  return orders;
}

void TraceSurvey::AddResults(size_t node, v1::ReducedTraces& reduced) {
  std::map<std::string, v1::ReducedTraces*> by_path;
  for (auto& [key, entry] : entries_) {
    if (entry.reader != node || entry.read) continue;
    entry.read = true;
    by_path[Printable(entry.listed.path())] = &entry.result;
  }
  const auto result_of = [&by_path](const std::string& path) -> v1::ReducedTraces* {
    if (by_path.contains(path)) return by_path[path];
    // What was not asked for has been read in place of a bad Ascend database beside it.
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    for (auto asked = by_path.lower_bound(folder);
         asked != by_path.end() && asked->first.starts_with(folder); ++asked) {
      if (trace::IsAscendDatabase(asked->first.substr(folder.size()))) return asked->second;
    }
    return nullptr;
  };
  for (v1::ReducedTraces::File& file : *reduced.mutable_files()) {
    if (v1::ReducedTraces* result = result_of(file.path())) result->add_files()->Swap(&file);
  }
  for (const v1::TraceNote& note : reduced.notes()) {
    if (v1::ReducedTraces* result = result_of(note.file())) *result->add_notes() = note;
  }
}

// A shared file that is still being written looks different to each node, and so is read by each.
void TraceSurvey::DropEarlierStates() {
  std::map<std::tuple<std::string, std::string, int32_t, int64_t>, Entry*> largest;
  for (auto& [key, entry] : entries_) {  // By path and then size.
    if (entry.result.files().empty() || entry.result.files(0).processes().empty()) continue;
    const v1::ReducedTraces::File& file = entry.result.files(0);
    const v1::ReducedTraces::Process& process = file.processes(0);
    const int64_t start =
        process.tasks().empty() ? file.min_time_ns() : process.tasks(0).start_ns();
    Entry* earlier =
        std::exchange(largest[{file.path(), file.host(), process.rank(), start}], &entry);
    if (earlier == nullptr) continue;
    earlier->result.Clear();
    entry.seen_by.insert(entry.seen_by.end(), earlier->seen_by.begin(), earlier->seen_by.end());
  }
}

// Ray starts workers of its own, and so may any program.
bool TraceSurvey::RanksFollowPlan() const {
  return !Uses(job_.spec(), v1::FRAMEWORK_RAY) &&
         std::ranges::none_of(entries_, [this](const auto& keyed) {
           const v1::ReducedTraces& result = keyed.second.result;
           return !result.files().empty() && RankOf(result.files(0)) >= job_.plan().world_size();
         });
}

std::optional<size_t> TraceSurvey::NodeNamed(const std::string& host) const {
  // Whole names first: those of two nodes may be alike up to the first dot.
  for (const bool whole : {true, false}) {
    const std::string wanted = whole ? host : trace::ShortHostName(host);
    std::vector<size_t> matches;
    for (size_t i = 0; i < nodes_.size() && !host.empty(); ++i) {
      const std::string& name = nodes_[i].host_name ? *nodes_[i].host_name : nodes_[i].plan->name();
      if ((whole ? name : trace::ShortHostName(name)) == wanted) matches.push_back(i);
    }
    if (matches.size() == 1) return matches[0];
  }
  return std::nullopt;
}

std::optional<size_t> TraceSurvey::OwnerOf(const Entry& entry, bool ranks_follow_plan) const {
  const v1::ReducedTraces::File& file = entry.result.files().empty()
                                            ? v1::ReducedTraces::File::default_instance()
                                            : entry.result.files(0);
  if (const std::optional<size_t> named = NodeNamed(file.host())) return named;
  // That only one node sees it means nothing if no other has looked.
  if (entry.seen_by.size() == 1 && (listings_ > 1 || nodes_.size() == 1)) return entry.seen_by[0];
  const std::optional<uint32_t> rank = RankOf(file);
  for (size_t i = 0; i < nodes_.size() && rank && ranks_follow_plan; ++i) {
    if (std::ranges::count(nodes_[i].plan->ranks(), *rank, &v1::RankPlan::rank) > 0) return i;
  }
  return std::nullopt;
}

// A file's date may be that of a later export, or come from a file server's clock. Its spans then
// decide.
bool TraceSurvey::IsOfThisJob(const Entry& entry, const Node& node) const {
  const int64_t offset = node.outcome.clock_offset_ns();
  const auto overlaps = [&](int64_t from, int64_t to) {
    return to >= options_.begin_ns + offset && from - offset <= options_.end_ns;
  };
  const int64_t written = entry.listed.written_ns();
  if (!entry.read || options_.begin_ns == 0 || overlaps(written, written + kTickNs)) return true;
  return std::ranges::any_of(entry.result.files(), [&](const v1::ReducedTraces::File& file) {
    return overlaps(file.min_time_ns(), file.max_time_ns());
  });
}

void TraceSurvey::NoteUnread(Entry& entry) const {
  std::string message = Printable(entry.listed.problem());
  if (message.empty()) message = "no node that sees it could read it";
  if (entry.seen_by.size() > 1 && entry.seen_by.size() < listings_) {
    std::vector<std::string> names;
    names.reserve(entry.seen_by.size());
    for (const size_t node : entry.seen_by) names.push_back(nodes_[node].plan->name());
    absl::StrAppend(&message, " (on ", JoinSome(names), ")");
  }
  AddNote(entry.result, "skipped: " + message, true).set_file(Printable(entry.listed.path()));
}

v1::Timeline TraceSurvey::Finish() && {
  DropEarlierStates();
  std::vector<trace::HostTraces> hosts;
  for (const Node& node : nodes_) {
    trace::HostTraces& host = hosts.emplace_back();
    host.host = node.plan->name();
    host.clock_offset_ns = node.outcome.clock_offset_ns();
    if (node.outcome.error().empty()) continue;
    // If it got as far as listing its files, each that is lost has a note of its own.
    const char* result = node.host_name ? "it could not read its share of the traces: "
                                        : "traces that only this node sees are missing: ";
    AddNote(host.traces, result + node.outcome.error(), !node.host_name);
  }
  v1::ReducedTraces& homeless = hosts.emplace_back().traces;
  const bool ranks_follow_plan = RanksFollowPlan();
  size_t others = 0;
  for (auto& [key, entry] : entries_) {
    if (!entry.read) NoteUnread(entry);
    const std::optional<size_t> owner = OwnerOf(entry, ranks_follow_plan);
    if (!IsOfThisJob(entry, nodes_[owner.value_or(entry.seen_by[0])])) {
      others += entry.result.files_size();
      continue;
    }
    v1::ReducedTraces& traces = owner ? hosts[*owner].traces : homeless;
    const bool is_trace = !entry.result.files().empty();
    if (is_trace) traces.add_files()->Swap(entry.result.mutable_files(0));
    for (const v1::TraceNote& note : entry.result.notes()) {
      if (is_trace || note.data_lost() || !options_.jobs_own_directory) *traces.add_notes() = note;
    }
  }
  if (!homeless.files().empty()) {
    AddNote(homeless,
            absl::StrCat("nothing says which node wrote ", Count(homeless.files_size(), "trace"),
                         ", so no clock offset was applied there"),
            false);
  }
  if (others > 0) {
    AddNote(homeless,
            absl::StrCat("left out ", Count(others, "trace"), " from before or after the job"),
            false);
  }

  v1::Timeline timeline = trace::BuildTimeline(std::move(hosts));
  for (v1::Timeline::Rank& rank : *timeline.mutable_ranks()) {
    if (const auto node = node_indexes_.find(rank.host()); node != node_indexes_.end())
      rank.set_clock_uncertainty_ns(nodes_[node->second].outcome.clock_uncertainty_ns());
  }
  return timeline;
}

}  // namespace coord::cli
