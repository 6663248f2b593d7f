#include "common/trace/reduce.h"

#include <sched.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <future>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "common/trace/files.h"
#include "common/trace/processes.h"
#include "common/trace/readers.h"

namespace coord::trace {
namespace {

constexpr int kMaxDefaultThreads = 16;
constexpr std::chrono::milliseconds kProgressInterval(500);
constexpr absl::string_view kSqliteMagic = "SQLite format 3";

// Traces shrink to between a tenth and a fiftieth.
constexpr uint64_t kMaxExpansion = 500;
constexpr uint64_t kFreeExpansionBytes = 64 * kMiB;

// Earlier times, before 2001, count from a base and not from the Unix epoch.
constexpr int64_t kEarliestUnixTime = 1'000'000'000'000'000'000;

// A file's bytes, unpacked if it is gzipped.
class Input {
 public:
  Input(Fd file, std::atomic<uint64_t>& progress)
      : file_(gzdopen(file.Release(), "rb"), gzclose), progress_(progress) {
    gzbuffer(file_.get(), 64 * kKiB);
    head_.resize(Unpack(head_.data(), head_.size()));
  }

  bool IsSqlite() const { return head_ == kSqliteMagic; }
  bool IsPacked() const { return gzdirect(file_.get()) == 0; }
  uint64_t stored() const { return stored_; }
  uint64_t unpacked() const { return unpacked_; }
  const std::string& problem() const { return problem_; }

  size_t operator()(char* buffer, size_t size) {
    if (head_.empty()) return Unpack(buffer, size);
    const size_t count = head_.copy(buffer, size);
    head_.erase(0, count);
    return count;
  }

 private:
  size_t Unpack(char* buffer, size_t size) {
    if (!problem_.empty()) return 0;
    // zlib gives nothing from a call that meets damage, so each asks for little.
    const int count = std::max(0, gzread(file_.get(), buffer, std::min(size, 128 * kKiB)));
    unpacked_ += count;
    const uint64_t stored = std::max<int64_t>(gzoffset(file_.get()), stored_);
    progress_ += stored - std::exchange(stored_, stored);
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (count == 0 && code != Z_OK) {
      problem_ = code == Z_ERRNO       ? std::strerror(errno)
                 : code == Z_BUF_ERROR ? "the gzip data is cut off"
                                       : "the gzip data is damaged";
    } else if (unpacked_ > kFreeExpansionBytes + kMaxExpansion * stored_) {
      problem_ = absl::StrCat("it unpacks to over ", kMaxExpansion,
                              " times its size; gunzip it if it really is a trace");
    }
    return count;
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::atomic<uint64_t>& progress_;
  std::string head_ = std::string(kSqliteMagic.size(), '\0');
  uint64_t stored_ = 0;
  uint64_t unpacked_ = 0;
  std::string problem_;
};

void AddNote(const std::string& path, const Note& note, v1::ReducedTraces& traces) {
  v1::TraceNote& added = *traces.add_notes();
  added.set_file(Printable(path));
  added.set_place(note.place);
  added.set_message(Printable(note.message));
  added.set_data_lost(note.data_lost);
}

// `status` is the reader's.
v1::ReducedTraces Summarise(const FoundFile& found, uint64_t bytes, absl::Status status,
                            Recording& recording, const Markers& markers) {
  if (status.ok()) recording.DropStrays();
  if (status.ok() && recording.spans == 0) {
    status = absl::DataLossError("it holds no spans");
  } else if (status.ok() &&
             (recording.base_time < 0 || recording.base_time > kLatestTime - recording.max_time)) {
    status = absl::DataLossError("its base time is absurd");
  }
  v1::ReducedTraces traces;
  for (const Note& note : recording.notes) AddNote(found.path, note, traces);
  if (!status.ok()) {
    const bool lost = found.named || !absl::IsNotFound(status);
    AddNote(found.path, {"", absl::StrCat("skipped: ", status.message()), lost}, traces);
    return traces;
  }
  const PathFacts facts = found.path.empty() ? PathFacts() : ReadPathFacts(found.path, markers);
  if (recording.host.empty() &&
      (facts.host_pid.empty() || recording.processes.contains(facts.host_pid))) {
    recording.host = facts.host;
  }
  v1::ReducedTraces::File& file = *traces.add_files();
  file.set_path(Printable(found.path));
  file.set_host(Printable(recording.host));
  file.set_bytes(bytes);
  file.set_spans(recording.spans);
  file.set_min_time_ns(recording.min_time + recording.base_time);
  file.set_max_time_ns(recording.max_time + recording.base_time);
  file.set_base_time_lost(recording.base_time_lost && recording.min_time < kEarliestUnixTime);
  file.set_cut_off(recording.cut_off);
  AddProcesses(recording, facts, markers, file);
  return traces;
}

v1::ReducedTraces ReduceFile(const FoundFile& found, const Markers& markers,
                             std::atomic<uint64_t>& progress) {
  Recording recording;
  const auto refuse = [&](absl::string_view problem) {
    progress += found.size;
    return Summarise(found, 0, absl::UnavailableError(problem), recording, markers);
  };
  if (!found.problem.empty()) return refuse(found.problem);
  // Without O_NONBLOCK, a FIFO that has just taken the file's place would hang us.
  Fd file(open(found.path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file.valid()) return refuse(std::strerror(errno));

  Input input(std::move(file), progress);
  const auto read = [&input](char* buffer, size_t size) { return input(buffer, size); };
  recording.ascend = absl::StrContains(found.path, "trace_view.json");
  absl::Status status = !input.IsSqlite()  ? ReadJsonTrace(read, markers, recording)
                        : input.IsPacked() ? ReadSqliteTrace(read, markers, recording)
                                           : ReadSqliteTrace(found.path, markers, recording);
  progress += found.size - std::min(found.size, input.stored());
  if (!input.problem().empty()) {
    if (status.ok()) {
      recording.notes.push_back({absl::StrCat("byte ", input.unpacked()), input.problem()});
    } else {
      status = absl::DataLossError(input.problem());
    }
  }
  return Summarise(found, std::max(input.unpacked(), found.size), status, recording, markers);
}

int UsableCpus() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return kMaxDefaultThreads;
  return std::min(CPU_COUNT(&cpus), kMaxDefaultThreads);
}

// One result for each file.
std::vector<v1::ReducedTraces> ReduceEach(absl::Span<const FoundFile> files, const Markers& markers,
                                          const ReduceOptions& options) {
  std::vector<v1::ReducedTraces> results(files.size());
  std::atomic<size_t> next = 0;
  std::atomic<uint64_t> files_done = 0;
  std::atomic<uint64_t> bytes_done = 0;
  const auto work = [&] {
    for (size_t index = next++; index < files.size(); index = next++, ++files_done) {
      results[index] = ReduceFile(files[index], markers, bytes_done);
    }
  };
  std::vector<std::future<void>> workers(
      std::min<size_t>(files.size(), options.threads > 0 ? options.threads : UsableCpus()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);

  uint64_t bytes = 0;
  for (const FoundFile& file : files) bytes += file.size;
  for (std::future<void>& worker : workers) {
    while (worker.wait_for(kProgressInterval) == std::future_status::timeout) {
      if (!options.progress) continue;
      options.progress({files_done, files.size(), std::min(bytes, bytes_done.load()), bytes});
    }
    worker.get();
  }
  return results;
}

// The search passes over the trace_view.json beside an Ascend database. Where no database of a
// folder could be read, this adds that file to the database's result.
void ReplaceBadDatabases(absl::Span<const FoundFile> files, const Markers& markers,
                         const ReduceOptions& options, std::vector<v1::ReducedTraces>& results) {
  std::map<std::string, size_t> bad;  // By folder.
  std::set<std::string> served;
  for (size_t index = 0; index < files.size(); ++index) {
    const std::string& path = files[index].path;
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    const std::string name = path.substr(folder.size());
    const bool is_database = IsAscendDatabase(name);
    if (is_database && results[index].files().empty()) {
      if (!files[index].named) bad.emplace(folder, index);
    } else if (is_database || IsTraceView(name)) {
      served.insert(folder);
    }
  }
  std::vector<FoundFile> views;
  std::vector<size_t> databases;
  for (const auto& [folder, index] : bad) {
    std::string path = folder + "trace_view.json";
    if (access(path.c_str(), F_OK) != 0) path += ".gz";
    if (served.contains(folder) || access(path.c_str(), F_OK) != 0) continue;
    for (FoundFile& view : FindTraceFiles({path}, {})) {
      views.push_back(std::move(view));
      databases.push_back(index);
    }
  }
  std::vector<v1::ReducedTraces> read = ReduceEach(views, markers, options);
  for (size_t index = 0; index < read.size(); ++index) {
    v1::ReducedTraces& result = results[databases[index]];
    for (v1::ReducedTraces::File& file : *read[index].mutable_files()) {
      for (v1::TraceNote& note : *result.mutable_notes()) note.set_data_lost(false);
      result.mutable_notes()->rbegin()->mutable_message()->append(
          "; read the trace_view.json beside it instead");
      if (file.processes_size() == 1 && file.processes(0).rank() < 0) {
        file.mutable_processes(0)->set_rank(
            ReadPathFacts(files[databases[index]].path, markers).rank);
      }
    }
    result.MergeFrom(read[index]);
  }
}

}  // namespace

v1::ReducedTraces ReduceTraces(absl::Span<const std::string> paths, const ReduceOptions& options) {
  return ReduceFiles(FindTraceFiles(paths, {}), options);
}

v1::ReducedTraces ReduceFiles(absl::Span<const FoundFile> files, const ReduceOptions& options) {
  const Markers markers(options.markers);
  std::vector<v1::ReducedTraces> results = ReduceEach(files, markers, options);
  ReplaceBadDatabases(files, markers, options, results);
  v1::ReducedTraces all;
  for (v1::ReducedTraces& result : results) {
    for (auto& file : *result.mutable_files()) *all.add_files() = std::move(file);
    all.mutable_notes()->MergeFrom(result.notes());
  }
  return all;
}

v1::ReducedTraces ReduceJson(absl::string_view json, const v1::MarkerTables& own_markers) {
  const Markers markers(own_markers);
  Recording recording;
  absl::string_view rest = json;
  const auto read = [&rest](char* buffer, size_t size) {
    const size_t count = rest.copy(buffer, size);
    rest.remove_prefix(count);
    return count;
  };
  const absl::Status status = ReadJsonTrace(read, markers, recording);
  return Summarise({.named = true}, json.size(), status, recording, markers);
}

}  // namespace coord::trace
