// The executor keeps the agent's privilege, so that a job can neither kill it nor forge its own
// status. Whatever touches a user's paths, programs or files runs in a child that has dropped it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/executor/limits.h"
#include "common/os/host.h"
#include "common/status/status.h"

namespace coord::executor {

class JobUser {
 public:
  // An empty name means this process's own user. Fails if ranks may not run as that user here.
  static absl::StatusOr<JobUser> Resolve(const std::string& name, bool allow_root,
                                         std::optional<rlim_t> open_files);

  const Account& account() const { return account_; }

  // For the user's own code, before Become: swaps what the agent has taken for itself for the
  // user's limits.
  void TakeLimits() const;

  // Makes this process the user's, for good. On failure, errno says why.
  [[nodiscard]] bool Become() const;

  // Runs `work` in a child that has become the user, and waits for it.
  absl::Status Run(const std::function<absl::Status()>& work) const;

 private:
  Account account_;
  std::vector<gid_t> groups_;
  Limits limits_;
  bool sheds_oom_protection_ = false;
};

}  // namespace coord::executor
