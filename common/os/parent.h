#pragma once

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

namespace coord {

// For a new child, even one that shares its parent's memory: it gets `signal` when `parent` has
// died, which may be now. A change of user undoes this.
inline void SignalWhenOrphaned(pid_t parent, int signal) {
  prctl(PR_SET_PDEATHSIG, signal);
  if (getppid() != parent) kill(getpid(), signal);
}

}  // namespace coord
