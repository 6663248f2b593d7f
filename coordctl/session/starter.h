#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/loop/event_loop.h"
#include "common/os/fd.h"
#include "common/status/status.h"
#include "coordctl/session/remote_hosts.h"

namespace coord::cli {

// An ssh or srun process, through which agents run. They leave when its standard input ends, so
// they do that even if coordctl is killed. Destroying it kills the process.
class Starter {
 public:
  explicit Starter(EventLoop& loop) : loop_(loop) {}
  Starter(const Starter&) = delete;
  Starter& operator=(const Starter&) = delete;
  ~Starter();

  absl::Status StartSsh(const RemoteHosts& hosts, const std::string& name);
  absl::Status StartSrun(const RemoteHosts& hosts);

  // Writes to the agents' standard input. A process that has gone shows as failed() instead.
  void Send(absl::string_view line);
  void HangUp() { input_.Close(); }
  void Kill();

  // Call it after a SIGCHLD.
  void Reap();
  bool running() const { return pid_ != 0; }

  // Whether an agent has ended, or cannot be started.
  bool failed() const { return !running() || srun_lost_a_task_; }
  // Whether that is so on `host`, which is one of its own.
  bool FailedOn(const std::string& host) const;
  // The last things that it said, and what may help.
  std::string Explanation() const;

 private:
  absl::Status Start(const std::string& shell_command, std::vector<std::string> arguments,
                     std::vector<std::string> environment);
  void ReadOutput();
  void NoteLostTask(absl::string_view line);

  EventLoop& loop_;
  pid_t pid_ = 0;
  int wait_status_ = 0;
  Fd input_;
  Fd output_;
  std::optional<ReadWatch> watch_;
  std::string last_words_;
  bool srun_lost_a_task_ = false;
  std::set<std::string> hosts_lost_by_srun_;  // As far as it has named them.
};

}  // namespace coord::cli
