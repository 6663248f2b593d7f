#include "agent/spool/cgroup.h"

#include <ftw.h>
#include <poll.h>
#include <sys/stat.h>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/os/file.h"
#include "common/os/host.h"

namespace coord::spool {
namespace {

constexpr char kNoteFile[] = "/cgroup";
constexpr int kDeathWaitMs = 2000;

absl::Status WriteControl(const std::string& path, absl::string_view value) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY));
  return WithContext(WriteAll(file.get(), value), path);
}

bool IsCgroup(const std::string& path) {
  return access((path + "/cgroup.controllers").c_str(), F_OK) == 0;
}

absl::StatusOr<std::string> OwnCgroup() {
  ASSIGN_OR_RETURN(const std::string listing, ReadFile("/proc/self/cgroup"));
  for (absl::string_view line : absl::StrSplit(listing, '\n')) {
    if (!absl::ConsumePrefix(&line, "0::") || absl::StrContains(line, "/..")) continue;
    for (const char* mount : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
      std::string path = absl::StrCat(mount, absl::StripSuffix(line, "/"));
      if (IsCgroup(path)) return path;
    }
  }
  return absl::NotFoundError("cgroup v2 is not mounted");
}

void AwaitEmpty(const std::string& cgroup) {
  const Fd events = OpenFile(cgroup + "/cgroup.events", O_RDONLY).value_or(Fd());
  pollfd change{.fd = events.get(), .events = POLLPRI};
  if (absl::StrContains(ReadAll(events.get(), kKiB).value_or(""), "populated 1"))
    TEMP_FAILURE_RETRY(poll(&change, 1, kDeathWaitMs));
}

}  // namespace

absl::StatusOr<std::string> FindCgroupParent(const std::string& chosen) {
  ASSIGN_OR_RETURN(std::string parent, chosen.empty() ? OwnCgroup() : AbsolutePath(chosen));
  if (!IsCgroup(parent))
    return absl::InvalidArgumentError(parent + " is not a cgroup of version 2");
  if (access(parent.c_str(), W_OK) != 0) return ErrnoError("cannot write to " + parent);
  if (!chosen.empty()) WriteControl(parent + "/cgroup.subtree_control", "+memory").IgnoreError();
  return parent;
}

absl::Status TaskCgroup::Create(const std::string& task_directory, const std::string& parent) {
  // With a random part, since several agents may share a parent and a run.
  const std::string path = absl::StrCat(
      parent, "/coord-", task_directory.substr(task_directory.rfind('/') + 1), "-", RandomHex(4));
  ASSIGN_OR_RETURN(const Fd note, OpenFile(task_directory + kNoteFile, O_WRONLY | O_CREAT));
  absl::Status status = WriteAll(note.get(), path + "\n");
  if (status.ok() && mkdir(path.c_str(), 0755) != 0) status = ErrnoError("cannot create " + path);
  if (status.ok() && access((path + "/cgroup.kill").c_str(), F_OK) != 0) {
    rmdir(path.c_str());
    status = absl::UnimplementedError("the kernel lacks cgroup.kill, which came in Linux 5.14");
  }
  if (!status.ok()) unlink((task_directory + kNoteFile).c_str());
  return status;
}

TaskCgroup::TaskCgroup(const std::string& task_directory) : note_(task_directory + kNoteFile) {
  const std::string line = ReadFile(note_).value_or("");
  // A note that was cut short could name someone else's cgroup.
  if (absl::EndsWith(line, "\n")) path_ = line.substr(0, line.size() - 1);
}

void TaskCgroup::Kill() const {
  if (!path_.empty()) WriteControl(path_ + "/cgroup.kill", "1").IgnoreError();
}

bool TaskCgroup::Remove() const {
  if (path_.empty()) return true;
  const bool was_empty = rmdir(path_.c_str()) == 0;
  if (!was_empty && errno == EBUSY) {
    Kill();
    AwaitEmpty(path_);
    // A privileged job may have made cgroups of its own in there.
    const auto remove = [](const char* entry, const struct stat*, int type, FTW*) {
      if (type == FTW_DP) rmdir(entry);
      return 0;
    };
    nftw(path_.c_str(), remove, /*nopenfd=*/16, FTW_DEPTH | FTW_PHYS);
  }
  if (!was_empty && IsCgroup(path_)) return false;
  unlink(note_.c_str());
  return true;
}

}  // namespace coord::spool
