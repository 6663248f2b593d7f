#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "absl/status/status.h"

namespace coord::spool {

struct RetentionPolicy {
  uint64_t max_output_bytes = uint64_t{10} << 30;
  size_t max_finished_tasks = 1000;

  // The limit, or what more the disk can take if that is less.
  uint64_t Room(const std::string& spool) const;
  // Small enough to prune by, large enough to keep the files few.
  uint64_t SegmentBytes(const std::string& spool) const;
};

// What the agent knows and the spool does not.
struct SpoolUse {
  // Their output is the last to go.
  std::set<std::string> running;
  // The coordinator may yet ask about these, so their status stays.
  std::set<std::string> assigned;
  // The offset from which a rank's output has yet to reach a reader that must lose none.
  std::function<uint64_t(const std::string& run_id, uint32_t rank)> needed_from;
};

// Brings the spool within `policy`, or further if the disk is nearly full. Finished jobs go first,
// from the oldest, and then the oldest output of the noisiest running one.
// Returns the tasks that keep it from getting there, and should stop writing until their readers
// catch up. A task that another agent is running in the same spool is left to that agent.
std::set<std::string> EnforceRetention(const std::string& spool, const RetentionPolicy& policy,
                                       const SpoolUse& use);

// Refuses a spool of a later format, and must come before anything in it is touched. The format is
// in a file beside the spool, which this adds if there is none.
absl::Status CheckFormat(const std::string& spool);

void RemoveTask(const std::string& task_directory);

bool ExecutorIsAlive(const std::string& task_directory);

}  // namespace coord::spool
