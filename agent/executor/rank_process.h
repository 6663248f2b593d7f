#pragma once

#include <optional>
#include <string>

#include "agent/executor/enclosure.h"
#include "agent/executor/privilege.h"
#include "common/os/file.h"
#include "coord/v1/task.pb.h"

namespace coord::executor {

// What to tell a user whose job's directory gave `error`.
std::string CannotEnter(const std::string& directory, int error);

// Starts a task's ranks. It does not wait for their exec, which can hang on a network file system.
class RankStarter {
 public:
  static absl::StatusOr<RankStarter> Create(const v1::Task& task, const JobUser& user,
                                            std::string directory);

  absl::StatusOr<pid_t> Start(const Enclosure& enclosure, const v1::Task::Rank& rank, int stdout_fd,
                              int stderr_fd) const;

  // For a rank that has exited: why its command never ran, if it did not.
  std::optional<std::string> StartError(uint32_t rank);

  const JobUser& user() const { return user_; }
  const auto& account_variables() const { return account_variables_; }
  const std::string& directory() const { return directory_; }

 private:
  enum class Step { kBind, kSwitchUser, kEnterDirectory, kExec };
  struct Failure {
    uint32_t rank;
    Step step;
    int error;
  };

  RankStarter(const v1::Task& task, const JobUser& user, std::string directory, Pipe failures);
  // In the child. Returns only on failure, with errno set.
  Step BecomeRank(const v1::Task::Rank& rank, pid_t executor, char* const* arguments,
                  char** environment) const;

  const v1::Task& task_;
  JobUser user_;
  std::string directory_;
  google::protobuf::RepeatedPtrField<v1::Variable> account_variables_;
  Pipe failure_pipe_;
  std::vector<Failure> failures_;
};

}  // namespace coord::executor
