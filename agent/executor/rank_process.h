#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/executor/enclosure.h"
#include "agent/executor/privilege.h"
#include "common/os/file.h"
#include "coord/v1/task.pb.h"

namespace coord::executor {

// What to tell a user whose job's directory gave `error`.
std::string CannotEnter(const std::string& directory, int error);

// Starts a task's ranks. It does not wait for their exec, which can hang on a network file system.
//
// A fork costs as much as a small program's whole life, so there is only one. That child becomes
// the user, starts its siblings in its own memory as vfork does, and then is the last rank.
class RankStarter {
 public:
  RankStarter(const v1::Task& task, const JobUser& user, std::string directory);

  // Adds the next rank. `inherited` may be invalid.
  void Add(v1::Task::Rank rank, Fd out, Fd err, Fd inherited);
  absl::Status StartAll(const Enclosure& enclosure);

  // It is 0 until the rank has a process, and stays so if the last rank ends before that.
  pid_t PidOf(size_t local_rank) const;
  // For a rank that has exited: why its command never ran, if it did not.
  std::optional<std::string> StartError(size_t local_rank) const;

  const JobUser& user() const { return user_; }
  const auto& account_variables() const { return account_variables_; }
  const std::string& directory() const { return directory_; }

 private:
  enum class Step { kNone, kSwitchUser, kEnterDirectory, kStartSibling, kBind, kExec };
  struct Failure {
    Step step = Step::kNone;
    int error = 0;
  };
  // In memory that the children share with us until their exec.
  struct Report {
    pid_t pid;
    Failure failure;
  };
  struct Launch {
    v1::Task::Rank plan;
    std::vector<std::string> arguments;
    std::vector<std::string> environment;
    Fd out;
    Fd err;
    Fd inherited;
  };

  // These run in children. Those that give an exit status return only on failure.
  int RunStarter(pid_t executor);
  Failure EnterJob(pid_t executor) const;
  int RunRank(size_t local_rank, pid_t executor, Failure earlier);
  static Failure Exec(const Launch& launch);

  const v1::Task& task_;
  JobUser user_;
  std::string directory_;
  google::protobuf::RepeatedPtrField<v1::Variable> account_variables_;
  std::vector<Launch> launches_;
  Report* reports_ = nullptr;  // One for each rank, for the life of the process.
};

}  // namespace coord::executor
