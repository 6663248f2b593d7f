// A task's cgroup, of version 2. No process can leave it, so it ends a job whose executor is gone.
//
// No controller is ever turned on in the agent's own cgroup: systemd could not then restart the
// agent into it.
#pragma once

#include <string>

#include "common/status/status.h"

namespace coord::spool {

// The directory under which to make tasks' cgroups: this process's own cgroup, or else `chosen`,
// which must hold no processes and gets the memory controller if it can.
absl::StatusOr<std::string> FindCgroupParent(const std::string& chosen);

class TaskCgroup {
 public:
  // Notes the cgroup in the task's directory first, so that none is ever forgotten.
  static absl::Status Create(const std::string& task_directory, const std::string& parent);

  // The one that is noted there, if any.
  explicit TaskCgroup(const std::string& task_directory);

  const std::string& path() const { return path_; }  // Empty if the task has none.

  void Kill() const;

  // Kills, waits briefly, and removes it. If a process will not die, the note stays for next time.
  // Returns whether it is gone.
  bool Remove() const;

 private:
  std::string note_;
  std::string path_;
};

}  // namespace coord::spool
