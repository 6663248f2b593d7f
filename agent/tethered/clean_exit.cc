#include "agent/tethered/clean_exit.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "common/job/conventions.h"
#include "common/os/parent.h"
#include "common/os/remove_tree.h"

namespace coord::agent {
namespace {

// Every signal must be blocked.
int Supervise(pid_t child) {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGTERM, SIGHUP}) sigaddset(&awaited, signal);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&awaited, nullptr);
    if (signal == SIGTERM || signal == SIGHUP) kill(child, signal);
  }
  return WIFSIGNALED(status) ? kExitSignalBase + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

absl::StatusOr<int> RunAndCleanUp(const std::string& parent_directory,
                                  const std::function<int(const std::string&)>& work) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &previous);
  std::signal(SIGCHLD, SIG_DFL);
  std::string directory = parent_directory + "/coord-agent-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr)
    return ErrnoError("cannot create a directory in " + parent_directory);

  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t parent = getpid();
  const pid_t child = fork();
  absl::StatusOr<int> status;
  if (child < 0) {
    status = ErrnoError("cannot start a process");
  } else if (child > 0) {
    status = Supervise(child);
  } else {
    setsid();  // Out of reach of a SIGKILL for the parent's group.
    SignalWhenOrphaned(parent, SIGHUP);
    sigprocmask(SIG_SETMASK, &previous, nullptr);
    status = work(directory);
    sigprocmask(SIG_SETMASK, &all, nullptr);
  }
  while (wait(nullptr) > 0) continue;
  RemoveTree(directory);
  return status;
}

}  // namespace coord::agent
