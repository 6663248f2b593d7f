#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/executor/privilege.h"
#include "common/job/environment.h"
#include "common/loop/event_loop.h"
#include "common/os/fd.h"

namespace coord::executor {

// The coord-pmi of a task that has a Wireup. It runs as the user, so nothing here waits for it.
class PmiProcess {
 public:
  struct Observer {
    Callback ready;                                                // The ranks may start.
    std::function<void(bool urgent)> changed;                      // There is news for the agent.
    std::function<void(int local_rank, absl::string_view)> words;  // For its standard error.
  };

  // It keeps `status` up to date with the ranks' progress, and with its own failure.
  PmiProcess(EventLoop& loop, const v1::Task& task, JobUser user, v1::TaskStatus& status,
             Observer observer);
  // Removes the session's files. No process of the task may be left.
  ~PmiProcess();

  absl::Status Start(const std::string& task_directory);

  // For each rank in turn, once it is in `status`: adds to its variables, and returns a descriptor
  // that it must inherit and that no other rank may.
  Fd Equip(Variables& variables);

  // Takes in all that coord-pmi has said so far.
  void Drain();
  // Lets it exit, once it has said the rest.
  void Stop();

 private:
  struct Rank {
    Variables variables;
    Fd socket;  // For PMI-1.
  };

  void OnEvent(absl::string_view packet);
  void Fail(absl::string_view error);

  EventLoop& loop_;
  const v1::Task& task_;
  const JobUser user_;
  v1::TaskStatus& status_;
  Observer observer_;
  std::vector<Rank> ranks_;
  std::string session_directory_;
  Fd log_;
  Fd events_;
  std::optional<ReadWatch> watch_;
  Timer ready_timer_;
  int started_count_ = 0;
  bool is_ready_ = false;
  bool is_stopping_ = false;
};

}  // namespace coord::executor
