#include "common/trace/files.h"

#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "common/os/file.h"
#include "common/text/host_list.h"

namespace coord::trace {
namespace {

constexpr size_t kMostNames = 200'000;
constexpr size_t kMostNamesInFolder = 20'000;
const LazyRE2 kNotWorthSearching = {R"(\..*|(site|dist)-packages|node_modules|__pycache__)"};
constexpr char kAscendOutput[] = "ASCEND_PROFILER_OUTPUT";
const LazyRE2 kTraceName = {R"((?i)\.(json|jsonl|trace|db|sqlite3?)(\.gz)?$)"};
const LazyRE2 kAscendDatabase = {R"(ascend_(?:pytorch|mindspore)_profiler(?:_\d+)?\.db(?:\.gz)?)"};
const LazyRE2 kAscendInfo = {R"(profiler_(info(_\d+)?|metadata)\.json)"};
const LazyRE2 kAscendRank = {R"((?:profiler_info|ascend_\w+_profiler)_(\d+)\.(?:json|db).*)"};
const LazyRE2 kAscendFolder = {R"((.+)_\d+_\d{14,17}_ascend_(?:pt|ms))"};
const LazyRE2 kTensorBoardName = {R"((.+)_(\d+)\.\d+\.pt\.trace\.json.*)"};
const LazyRE2 kReplica = {R"(agent_loop_rollout_replica_(\d+))"};
const LazyRE2 kRank = {R"((?i)(?:^|[^a-z])rank[-_ =]?(\d+))"};
const LazyRE2 kStageEnd = {R"((.+?)_(?:step|rank)_?\d)"};

bool IsAscendRawData(const std::string& name) {
  return name == "FRAMEWORK" || absl::StartsWith(name, "PROF_");
}

bool IsAscendReport(const std::string& name) {
  return name == "analysis.db" || absl::StartsWith(name, "communication");
}

class Finder {
 public:
  explicit Finder(const Search& search) : search_(search) {}

  // Nearest first, since a bounded search may not get to the rest.
  void VisitAll(const std::string& root) {
    Visit(root, /*named=*/true);
    for (; !folders_.empty(); folders_.pop_front()) {
      if (search_.bounded && names_ > kMostNames) {
        folders_.clear();
        return Refuse(root, absl::StrCat("its deeper folders, after ", kMostNames,
                                         " names; say where to look with --trace-dir"));
      }
      VisitFolder(folders_.front());
    }
  }

  std::vector<FoundFile> files;

 private:
  void Visit(const std::string& path, bool named) {
    const bool wanted = named || RE2::PartialMatch(path, *kTraceName);
    const bool is_report = absl::EndsWith(path, ".nsys-rep");
    struct stat about;
    if (stat(path.c_str(), &about) != 0) {
      const int error = errno;
      if (wanted || (error != ENOENT && error != ELOOP)) Refuse(path, std::strerror(error));
      return;
    }
    const bool is_folder = S_ISDIR(about.st_mode);
    if (!is_folder && !wanted && !is_report) return;
    if (!seen_.emplace(about.st_dev, about.st_ino).second) return;
    if (is_folder) return folders_.push_back(path);
    const int64_t written = absl::ToUnixNanos(absl::TimeFromTimespec(about.st_mtim));
    if (!named && search_.written_since_ns != 0 && written < search_.written_since_ns) return;
    if (!S_ISREG(about.st_mode)) return Refuse(path, "it is not a regular file");
    if (is_report) return Refuse(path, "convert it first, with nsys export --type sqlite");
    files.push_back({path, static_cast<uint64_t>(about.st_size), named, "", written});
  }

  void Refuse(const std::string& path, std::string problem) {
    files.push_back({.path = path, .problem = std::move(problem)});
  }

  void VisitFolder(const std::string& path) {
    absl::StatusOr<std::vector<std::string>> listing = ListDirectory(path);
    if (absl::IsNotFound(listing.status())) return;  // A running job has just removed it.
    if (!listing.ok()) {
      const absl::string_view message = listing.status().message();
      return Refuse(path, std::string(message.substr(message.rfind(": ") + 2)));
    }
    std::vector<std::string>& names = *listing;
    if (search_.bounded) {
      names_ += std::min(names.size(), kMostNamesInFolder);
      if (names.size() > kMostNamesInFolder)
        return Refuse(path, "it is too large to search unless --trace-dir names it");
      if (std::ranges::count(names, "conda-meta") > 0) return;
      std::erase_if(
          names, [](const std::string& name) { return RE2::FullMatch(name, *kNotWorthSearching); });
    }
    const std::set<std::string> present(names.begin(), names.end());
    const auto is_database = [&path](const std::string& name) {
      struct stat about;
      return IsAscendDatabase(name) && stat(absl::StrCat(path, "/", name).c_str(), &about) == 0 &&
             S_ISREG(about.st_mode);
    };
    // Ascend's profiler leaves raw data and other views of the same run beside its trace.
    if (present.contains(kAscendOutput)) {
      std::erase_if(names, IsAscendRawData);
    } else if (std::ranges::any_of(names, is_database)) {
      std::erase_if(
          names, [](const std::string& name) { return IsTraceView(name) || IsAscendReport(name); });
    } else if (std::ranges::any_of(names, IsTraceView)) {
      std::erase_if(names, IsAscendReport);
    } else if (present.contains("FRAMEWORK") && absl::StrContains(path, "_ascend_")) {
      return Refuse(path, "it holds only raw data; run torch_npu.profiler.profiler.analyse on it");
    }
    std::ranges::sort(names, NaturalOrder());
    for (const std::string& name : names) {
      absl::string_view stem = name;
      const bool exported = absl::ConsumeSuffix(&stem, ".nsys-rep") &&
                            present.contains(absl::StrCat(stem, ".sqlite"));
      if (exported || RE2::FullMatch(name, *kAscendInfo)) continue;
      Visit(absl::StrCat(absl::StripSuffix(path, "/"), "/", name), /*named=*/false);
    }
  }

  const Search search_;
  std::deque<std::string> folders_;
  size_t names_ = 0;
  std::set<std::pair<dev_t, ino_t>> seen_;
};

int32_t AscendRank(const std::string& name) {
  int32_t rank = -1;
  return RE2::FullMatch(name, *kAscendRank, &rank) ? rank : -1;
}

// From profiler_info_RANK.json, if `folder` has just one.
int32_t AscendRankIn(const std::string& folder) {
  std::set<int32_t> ranks;
  for (const std::string& name : ListDirectory(folder).value_or(std::vector<std::string>())) {
    if (RE2::FullMatch(name, *kAscendInfo)) ranks.insert(AscendRank(name));
  }
  ranks.erase(-1);
  return ranks.size() == 1 ? *ranks.begin() : -1;
}

int32_t StageNamed(absl::string_view name, const Markers& markers) {
  const Meaning meaning = markers.Find(name);
  const bool is_stage = meaning.role == Role::kStage && !markers.stage(meaning.number).of_driver;
  return is_stage ? meaning.number : kNoNumber;
}

// verl and slime name a file "[role_]stage_step3_rank0...".
int32_t StageInFileName(const std::string& name, const Markers& markers) {
  std::string words;
  if (!RE2::PartialMatch(absl::StrReplaceAll(name, {{"-", "_"}}), *kStageEnd, &words)) {
    return kNoNumber;
  }
  for (absl::string_view rest = words;;) {
    const int32_t stage = StageNamed(rest, markers);
    const size_t gap = rest.find('_');
    if (stage != kNoNumber || gap == absl::string_view::npos) return stage;
    rest.remove_prefix(gap + 1);
  }
}

}  // namespace

bool IsAscendDatabase(const std::string& name) { return RE2::FullMatch(name, *kAscendDatabase); }
bool IsTraceView(const std::string& name) { return absl::StartsWith(name, "trace_view.json"); }

std::vector<FoundFile> FindTraceFiles(absl::Span<const std::string> paths, const Search& search) {
  Finder finder(search);
  for (const std::string& path : paths) finder.VisitAll(path);
  return std::move(finder.files);
}

PathFacts ReadPathFacts(const std::string& path, const Markers& markers) {
  // The folders count even if the user stands in one. The file may be a link with a better name.
  const size_t name_start = path.rfind('/') + 1;
  const std::string name = path.substr(name_start);
  const std::string folder = path.substr(0, name_start) + "./";
  const std::unique_ptr<char, void (*)(void*)> real(realpath(folder.c_str(), nullptr), std::free);
  std::vector<std::string> parents = absl::StrSplit(real ? real.get() : "", '/');
  const auto take_parent = [&parents] {
    if (parents.empty()) return std::string();
    std::string last = std::move(parents.back());
    parents.pop_back();
    return last;
  };

  PathFacts facts = {.rank = AscendRank(name), .stage = StageInFileName(name, markers)};
  if (facts.rank < 0 && IsTraceView(name)) facts.rank = AscendRankIn(folder);
  if (facts.rank < 0) facts.rank = RankInName(name);
  RE2::FullMatch(name, *kTensorBoardName, &facts.host, &facts.host_pid);
  std::string parent = take_parent();
  if (parent == kAscendOutput) {
    if (facts.rank < 0) facts.rank = AscendRankIn(folder + "..");
    RE2::FullMatch(take_parent(), *kAscendFolder, &facts.host);
    parent = take_parent();
  }
  if (facts.stage == kNoNumber) facts.stage = StageNamed(parent, markers);
  if (std::string replica; RE2::FullMatch(parent, *kReplica, &replica)) {
    facts.group = "replica " + replica;
  }
  return facts;
}

int32_t RankInName(absl::string_view name) {
  int32_t rank = -1;
  return RE2::PartialMatch(std::string(name), *kRank, &rank) ? rank : -1;
}

}  // namespace coord::trace
