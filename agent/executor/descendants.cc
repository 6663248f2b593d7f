#include "agent/executor/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/os/file.h"

namespace coord::executor {

namespace {

std::vector<pid_t> Children() {
  const std::string listing = ReadFile("/proc/thread-self/children").value_or("");
  std::vector<pid_t> children;
  for (const absl::string_view word : absl::StrSplit(listing, ' ', absl::SkipWhitespace())) {
    // Under a /proc from another pid namespace, these numbers would be strangers'.
    siginfo_t unused;
    pid_t child = 0;
    if (absl::SimpleAtoi(word, &child) &&
        waitid(P_PID, child, &unused, WEXITED | WNOHANG | WNOWAIT) == 0) {
      children.push_back(child);
    }
  }
  return children;
}

}  // namespace

void AdoptOrphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

pid_t SignalTargetOf(pid_t child) {
  // Each rank starts a session, and a group never spans sessions, so any group but our own
  // consists of descendants.
  const pid_t group = getpgid(child);
  return group <= 1 || group == getpgrp() ? child : -group;
}

std::vector<pid_t> SignalTargets() {
  std::vector<pid_t> targets = Children();
  for (pid_t& target : targets) target = SignalTargetOf(target);
  return targets;
}

std::vector<std::string> ChildNames() {
  std::vector<std::string> names;
  for (const pid_t child : Children()) {
    const std::string line = ReadFile(absl::StrCat("/proc/", child, "/comm")).value_or("");
    names.push_back(line.substr(0, line.find('\n')));
  }
  return names;
}

void KillDescendants() {
  for (pid_t reaped = 0; (reaped = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (reaped > 0) continue;
    for (const pid_t target : SignalTargets()) kill(target, SIGKILL);
    waitpid(-1, nullptr, 0);
  }
}

}  // namespace coord::executor
