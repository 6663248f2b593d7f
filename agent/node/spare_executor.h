#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/types/span.h"
#include "common/os/fd.h"
#include "common/status/status.h"

namespace coord::agent {

// The agent's ends of a running executor.
struct ExecutorLink {
  pid_t child = 0;  // Not known for an executor that an earlier agent started.
  Fd orders;
  Fd events;
};

// An executor with a directory in the spool, but no task yet. Starting one is most of what a launch
// costs a node, so that is done ahead of time.
class SpareExecutor {
 public:
  // A `tethered` one ends its task when this process ends.
  static absl::StatusOr<std::unique_ptr<SpareExecutor>> Start(const std::string& spool,
                                                              bool tethered);
  // Unless it has been assigned, ends it and removes its directory.
  ~SpareExecutor();

  // False once it has died, or its program has been replaced by an upgrade.
  bool IsUsable() const;

  absl::Status MoveTo(const std::string& task_directory);

  // `descriptors` are those of spool::kTaskFd.
  absl::StatusOr<ExecutorLink> Assign(absl::Span<const int> descriptors);

 private:
  explicit SpareExecutor(std::string directory) : directory_(std::move(directory)) {}
  absl::Status Spawn(bool tethered);

  std::string directory_;  // Empty once it is assigned.
  ino_t program_ = 0;
  Fd task_socket_;
  ExecutorLink link_;
};

}  // namespace coord::agent
