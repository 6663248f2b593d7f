#include "agent/spool/retention.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "agent/spool/cgroup.h"
#include "agent/spool/layout.h"
#include "agent/spool/output_log.h"
#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::spool {
namespace {

// Goes up when an older agent could misread what is in a spool.
constexpr int kFormat = 1;

// Errands are read at once and never again, and must not crowd out the history of jobs.
constexpr absl::Duration kErrandKept = absl::Minutes(1);

struct Segment {
  bool running;
  absl::Time written;
  std::string run_id;
  uint32_t rank;
  uint64_t offset;
  uint64_t size;
  bool newest;  // Of its rank.
};

struct FileFacts {
  absl::Time written;
  uint64_t size;
};

FileFacts Inspect(const std::string& path) {
  struct stat facts {};
  stat(path.c_str(), &facts);
  return {absl::TimeFromTimespec(facts.st_mtim), static_cast<uint64_t>(facts.st_size)};
}

// The finished tasks that are left after removing those beyond the policy's count.
std::vector<std::string> TrimFinishedTasks(const std::string& spool, size_t most,
                                           const SpoolUse& use) {
  std::vector<std::pair<absl::Time, std::string>> finished;
  std::vector<std::string> kept;
  for (const std::string& run_id : ListDirectory(spool).value_or(std::vector<std::string>())) {
    const std::string directory = absl::StrCat(spool, "/", run_id);
    if (use.running.contains(run_id) || ExecutorIsAlive(directory)) continue;
    const absl::Time ended =
        std::max(Inspect(directory + kStatusFile).written, Inspect(directory).written);
    if (!absl::StartsWith(run_id, kErrandPrefix)) {
      finished.emplace_back(ended, run_id);
    } else if (absl::Now() - ended > kErrandKept && !use.assigned.contains(run_id)) {
      RemoveTask(directory);
    } else {
      kept.push_back(run_id);
    }
  }
  std::ranges::sort(finished, std::greater());
  most += kept.size();
  for (const auto& [ended, run_id] : finished) {
    if (kept.size() < most || use.assigned.contains(run_id)) {
      kept.push_back(run_id);
    } else {
      RemoveTask(absl::StrCat(spool, "/", run_id));
    }
  }
  return kept;
}

struct Disk {
  explicit Disk(const std::string& path) {
    struct statvfs facts {};
    if (statvfs(path.c_str(), &facts) != 0 || facts.f_blocks == 0) return;
    size = facts.f_blocks * facts.f_frsize;
    free = facts.f_bavail * facts.f_frsize;
  }
  uint64_t size = INT64_MAX;
  uint64_t free = INT64_MAX;
};

// Output gives way to keep some of the disk free, but a little always stays: when others have
// filled the disk, removing it would not help.
uint64_t Budget(const std::string& spool, const RetentionPolicy& policy, uint64_t used) {
  const Disk disk(spool);
  const uint64_t kept_free = std::min<uint64_t>(disk.size / 4, 1024 * kMiB);
  const uint64_t least = std::min<uint64_t>(disk.size / 16, 256 * kMiB);
  return std::min(policy.max_output_bytes,
                  std::max(used + disk.free, kept_free + least) - kept_free);
}

}  // namespace

uint64_t RetentionPolicy::Room(const std::string& spool) const {
  return std::min(max_output_bytes, Disk(spool).free);
}

uint64_t RetentionPolicy::SegmentBytes(const std::string& spool) const {
  return std::clamp<uint64_t>(Room(spool) / 64, 16 * kKiB, 16 * kMiB);
}

absl::Status CheckFormat(const std::string& spool) {
  const std::string path = spool + ".format";
  const absl::StatusOr<std::string> found = ReadFile(path, kKiB);
  if (absl::IsNotFound(found.status())) {
    // To have none means the first, so a full disk or another writer does no harm.
    WriteFileDurably(path, absl::StrCat(kFormat, "\n")).IgnoreError();
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(found.status());
  const absl::string_view format = absl::StripAsciiWhitespace(*found);
  if (format.empty() || format == absl::StrCat(kFormat)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(spool, " has format ", Quoted(format),
                                                    ", and this version of coord reads up to ",
                                                    kFormat, "; upgrade coord"));
}

void RemoveTask(const std::string& task_directory) {
  TaskCgroup(task_directory).Remove();
  for (const std::string& name :
       ListDirectory(task_directory).value_or(std::vector<std::string>())) {
    unlink(absl::StrCat(task_directory, "/", name).c_str());
  }
  rmdir(task_directory.c_str());
}

bool ExecutorIsAlive(const std::string& task_directory) {
  return OpenFile(task_directory + kOrderFifo, O_WRONLY | O_NONBLOCK).ok();
}

std::set<std::string> EnforceRetention(const std::string& spool, const RetentionPolicy& policy,
                                       const SpoolUse& use) {
  std::vector<std::string> runs = TrimFinishedTasks(spool, policy.max_finished_tasks, use);
  runs.insert(runs.end(), use.running.begin(), use.running.end());

  std::vector<Segment> segments;
  uint64_t total = 0;
  std::map<std::string, int64_t> running_totals;
  for (const std::string& run_id : runs) {
    const std::string directory = absl::StrCat(spool, "/", run_id);
    for (const auto& [rank, offsets] : ListSegments(directory).value_or(Segments())) {
      for (const uint64_t offset : offsets) {
        const auto [written, size] = Inspect(SegmentPath(directory, rank, offset));
        total += size;
        if (use.running.contains(run_id)) running_totals[run_id] += static_cast<int64_t>(size);
        segments.push_back({use.running.contains(run_id), written, run_id, rank, offset, size,
                            offset == offsets.back()});
      }
    }
  }
  std::ranges::sort(segments, {}, [&](const Segment& segment) {
    return std::tuple(segment.running, -running_totals[segment.run_id], segment.written,
                      segment.offset);
  });

  const uint64_t budget = Budget(spool, policy, total);
  std::set<std::string> blocking;
  for (const Segment& segment : segments) {
    if (total <= budget) break;
    if (segment.size == 0 || (segment.running && segment.newest)) continue;
    total -= segment.size;  // Even if it must stay, so that no other job pays for it.
    const uint64_t end = segment.offset + segment.size;
    if (use.needed_from(segment.run_id, segment.rank) < end) {
      blocking.insert(segment.run_id);
      continue;
    }
    const std::string directory = absl::StrCat(spool, "/", segment.run_id);
    unlink(SegmentPath(directory, segment.rank, segment.offset).c_str());
    // An empty segment stays to tell readers how much is missing.
    if (segment.newest) {
      OpenFile(SegmentPath(directory, segment.rank, end), O_WRONLY | O_CREAT).IgnoreError();
    }
  }
  return blocking;
}

}  // namespace coord::spool
