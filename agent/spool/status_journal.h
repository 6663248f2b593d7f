// A task's status on disk: a file of TaskStatus messages, each after its 32-bit length. The last
// whole one counts. Appending is atomic enough, and cheaper than replacing a file.
#pragma once

#include <optional>
#include <string>

#include "common/status/status.h"
#include "coord/v1/task.pb.h"

namespace coord::spool {

// Sets disk space aside, so that the task can still say how it ended when the disk is full.
absl::Status ReserveStatus(const std::string& task_directory, size_t ranks);

// For the executor, before it starts anything.
absl::Status BeginStatus(const std::string& task_directory);

absl::Status AppendStatus(const std::string& task_directory, const v1::TaskStatus& status);

// The latest status past `offset`, if there is one. Advances `offset` beyond it.
std::optional<v1::TaskStatus> ReadNewStatus(const std::string& task_directory, size_t& offset);

}  // namespace coord::spool
