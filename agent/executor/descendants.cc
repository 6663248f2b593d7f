#include "agent/executor/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/os/file.h"

namespace coord::executor {

void AdoptOrphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

pid_t SignalTargetOf(pid_t child) {
  // Each rank starts a session, and a group never spans sessions, so any group but our own
  // consists of descendants.
  const pid_t group = getpgid(child);
  return group <= 1 || group == getpgrp() ? child : -group;
}

std::vector<pid_t> SignalTargets() {
  const std::string children = ReadFile("/proc/thread-self/children").value_or("");
  std::vector<pid_t> targets;
  for (const absl::string_view word : absl::StrSplit(children, ' ', absl::SkipWhitespace())) {
    // Under a /proc from another pid namespace, these numbers would be strangers'.
    siginfo_t unused;
    pid_t child = 0;
    if (absl::SimpleAtoi(word, &child) &&
        waitid(P_PID, child, &unused, WEXITED | WNOHANG | WNOWAIT) == 0) {
      targets.push_back(SignalTargetOf(child));
    }
  }
  return targets;
}

void KillDescendants() {
  for (pid_t reaped = 0; (reaped = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (reaped > 0) continue;
    for (const pid_t target : SignalTargets()) kill(target, SIGKILL);
    waitpid(-1, nullptr, 0);
  }
}

}  // namespace coord::executor
