#pragma once

#include <functional>
#include <optional>
#include <string>

#include "agent/executor/enclosure.h"
#include "agent/executor/error_tail.h"
#include "agent/executor/privilege.h"
#include "common/loop/event_loop.h"
#include "common/os/fd.h"
#include "coord/v1/executor.pb.h"

namespace coord::executor {

// Has a child work out a task's environment as the job's user, while the executor's loop goes on.
// The child and all that it starts are descendants like any other, and end with the job.
class Preparation {
 public:
  explicit Preparation(EventLoop& loop) : loop_(loop) {}

  // `work` runs in the child.
  absl::Status Start(const Enclosure& enclosure, const JobUser& user,
                     const std::function<v1::PreparedEnvironment()>& work);

  bool running() const { return child_ != 0; }
  pid_t child() const { return child_; }

  // Once the child has been reaped: adds its variables to `task`.
  absl::Status Finish(int wait_status, v1::Task& task);

  // The last lines that the user's code printed.
  std::string LastOutput();

 private:
  // Returns whether there may be more.
  bool ReadOutput();

  EventLoop& loop_;
  pid_t child_ = 0;
  Fd result_;
  Fd output_;
  std::optional<ReadWatch> output_watch_;
  ErrorTail tail_;
};

}  // namespace coord::executor
