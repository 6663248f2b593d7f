#include "agent/executor/enclosure.h"

#include <csignal>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/job/out_of_memory.h"
#include "common/os/file.h"

namespace coord::executor {
namespace {

constexpr char kHostCounters[] = "/proc/vmstat";

// From clone(2). The headers of the oldest systems that coord builds for lack them.
constexpr long kClone3 = 435;
constexpr uint64_t kCloneIntoCgroup = 0x200000000;
struct CloneArguments {
  uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid,
      set_tid_size, cgroup;
};

std::optional<uint64_t> ReadKills(const std::string& path) {
  const std::string counters = ReadFile(path).value_or("");
  for (absl::string_view line : absl::StrSplit(counters, '\n')) {
    uint64_t kills = 0;
    if (absl::ConsumePrefix(&line, "oom_kill ") && absl::SimpleAtoi(line, &kills)) return kills;
  }
  return std::nullopt;
}

std::string Say(uint64_t kills, absl::string_view where) {
  if (kills == 0) return "";
  return absl::StrCat(kOutOfMemoryText, kills, kills == 1 ? " process " : " processes ", where);
}

}  // namespace

Enclosure::Enclosure(const std::string& task_directory)
    : cgroup_(task_directory),
      directory_(OpenFile(cgroup_.path(), O_RDONLY | O_DIRECTORY).value_or(Fd())),
      earlier_kills_(ReadKills(kHostCounters).value_or(0)) {}

pid_t Enclosure::Fork() const {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &previous);
  const pid_t child = ForkIntoCgroup();
  const int error = errno;
  if (child != 0) sigprocmask(SIG_SETMASK, &previous, nullptr);
  errno = error;
  return child;
}

pid_t Enclosure::ForkIntoCgroup() const {
  if (!directory_.valid()) return fork();
  // To move a process afterwards makes the kernel wait for milliseconds.
  CloneArguments arguments{.flags = kCloneIntoCgroup,
                           .exit_signal = SIGCHLD,
                           .cgroup = static_cast<uint64_t>(directory_.get())};
  const long cloned = syscall(kClone3, &arguments, sizeof arguments);
  if (cloned >= 0) return static_cast<pid_t>(cloned);
  // Containers often forbid that call.
  const pid_t child = fork();
  if (child == 0) {
    const Fd members(openat(directory_.get(), "cgroup.procs", O_WRONLY | O_CLOEXEC));
    WriteAll(members.get(), "0").IgnoreError();
  }
  return child;
}

std::string Enclosure::OutOfMemory(bool was_killed) const {
  if (directory_.valid()) {
    if (const auto kills = ReadKills(cgroup_.path() + "/memory.events"))
      return Say(*kills, "of this job");
  }
  if (!was_killed) return "";
  return Say(ReadKills(kHostCounters).value_or(earlier_kills_) - earlier_kills_,
             "on this host since the job started");
}

}  // namespace coord::executor
