// A task's status on disk: a file of TaskStatus messages, each after its 32-bit length. Each
// replaces the one before, but lists only the ranks that have changed. Appending is atomic enough,
// and cheaper than replacing a file.
#pragma once

#include <string>
#include <vector>

#include "common/status/status.h"
#include "coord/v1/task.pb.h"

namespace coord::spool {

// Sets disk space aside, so that a task can still say how it ended when the disk is full.
absl::Status ReserveStatus(const std::string& task_directory);

class StatusWriter {
 public:
  StatusWriter(std::string task_directory, size_t ranks)
      : directory_(std::move(task_directory)), ranks_(ranks) {}

  // For the executor, before it starts anything.
  absl::Status Begin();

  // Ranks keep their places from one status to the next. On a full disk, last words give way.
  absl::Status Append(const v1::TaskStatus& status);

 private:
  const std::string directory_;
  const size_t ranks_;
  bool begun_ = false;
  std::vector<std::string> written_;  // Each rank's last status, serialised.
};

// Brings `status` up to date with what is past `offset`, and advances that. Returns whether there
// was anything.
bool ReadNewStatus(const std::string& task_directory, size_t& offset, v1::TaskStatus& status);

}  // namespace coord::spool
