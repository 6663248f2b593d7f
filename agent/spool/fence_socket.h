// A socket in a task's directory, on which coord-pmi waits for the agent to carry its fences. Only
// an MPI or Horovod job on several nodes has one.
#pragma once

#include <string>

#include "common/os/fd.h"
#include "common/status/status.h"

namespace coord::spool {

absl::StatusOr<Fd> ListenForFences(const std::string& task_directory);

// NotFound: the task has no such socket.
absl::StatusOr<Fd> ConnectForFences(const std::string& task_directory);

}  // namespace coord::spool
