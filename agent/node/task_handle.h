#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/node/spare_executor.h"
#include "agent/spool/layout.h"
#include "common/loop/event_loop.h"
#include "common/os/fd.h"
#include "common/status/status.h"
#include "coord/v1/executor.pb.h"

namespace coord::agent {

// The agent's hold on one task's executor. Dropping it ends a tethered task and no other.
class TaskHandle {
 public:
  // `woken` follows any news from the executor, with whether status() has changed.
  TaskHandle(EventLoop& loop, const std::string& spool, const std::string& run_id,
             std::function<void(bool status_changed)> woken);

  ~TaskHandle();

  // Picks up a task from the spool, running or not. Returns false if it was never started here.
  bool Attach();

  absl::Status Start(SpareExecutor& spare, v1::ExecutorInput input,
                     const std::string& cgroup_parent, Fd upload, const std::vector<Fd>& ports);

  // Ends a task that has no executor. `error` may be empty.
  void End(absl::string_view error);
  void EndByReboot();

  void Send(spool::Order order);
  bool has_executor() const { return watch_.has_value(); }
  const v1::TaskStatus& status() const { return status_; }

 private:
  // Returns whether status() has changed.
  bool Refresh();
  void Watch();

  EventLoop& loop_;
  const std::string directory_;
  std::function<void(bool)> woken_;
  v1::TaskStatus status_;
  size_t journal_offset_ = 0;
  ExecutorLink executor_;
  std::optional<ReadWatch> watch_;
};

}  // namespace coord::agent
