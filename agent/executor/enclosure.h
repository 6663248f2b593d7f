#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "agent/spool/cgroup.h"
#include "common/os/fd.h"

namespace coord::executor {

// Where a job's processes live: in its cgroup, if it has one. The executor stays outside.
class Enclosure {
 public:
  explicit Enclosure(const std::string& task_directory);

  // fork(2), for a process that has one thread. The child has every signal blocked, or it would run
  // the executor's handlers.
  pid_t Fork() const;

  void Kill() const { cgroup_.Kill(); }

  // What to say of a rank that has failed, if lack of memory may be why; else empty. The host's
  // count says nothing of whom the kernel chose, so it is held only against a rank that was killed.
  std::string OutOfMemory(bool was_killed) const;

 private:
  pid_t ForkIntoCgroup() const;

  const spool::TaskCgroup cgroup_;
  const Fd directory_;
  const uint64_t earlier_kills_;
};

}  // namespace coord::executor
