#pragma once

#include <memory>

#include "common/flags/flags.h"
#include "coordctl/session/session.h"

namespace coord::cli {

// What every command is given.
struct Context {
  // Adds --config and --local, which may come before or after the command's name.
  void DeclareConnection(Flags& flags);
  // Adds -o, for a command that reports.
  void DeclareFormat(Flags& flags);

  absl::Status Connect(const Purpose& purpose);

  // Prints `message` as JSON if that was asked for, and else what `as_text` returns. Gives 0.
  absl::StatusOr<int> Report(const google::protobuf::Message& message,
                             const std::function<std::string()>& as_text) const;

  Session::Options connection;
  bool json = false;
  Session session;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void Declare(Flags& flags, Context& context) = 0;
  // The exit status, unless the command could not do its job.
  virtual absl::StatusOr<int> Run(Context& context) = 0;
};

absl::Status PrintJson(const google::protobuf::Message& message);

// Adds the JOB argument.
void DeclareJob(Flags& flags, uint64_t& job);

// Follows a job to its end without its output, and returns its summary.
absl::StatusOr<v1::Job> AwaitJob(Session& session, uint64_t job);

std::unique_ptr<Command> MakeBench();
std::unique_ptr<Command> MakeCheck();
std::unique_ptr<Command> MakeBackup();
std::unique_ptr<Command> MakeCompletion();
std::unique_ptr<Command> MakeDrain();
std::unique_ptr<Command> MakeEvents();
std::unique_ptr<Command> MakeHealth();
std::unique_ptr<Command> MakeJobs();
std::unique_ptr<Command> MakeLaunch();
std::unique_ptr<Command> MakeLogs();
std::unique_ptr<Command> MakeNodes();
std::unique_ptr<Command> MakeRankTableGenerate();
std::unique_ptr<Command> MakeRankTableValidate();
std::unique_ptr<Command> MakeStatus();
std::unique_ptr<Command> MakeStop();
std::unique_ptr<Command> MakeTimeline();
std::unique_ptr<Command> MakeTokenCreate();
std::unique_ptr<Command> MakeTokenList();
std::unique_ptr<Command> MakeTokenRevoke();
std::unique_ptr<Command> MakeTopo();
std::unique_ptr<Command> MakeUndrain();
std::unique_ptr<Command> MakeUserAdd();
std::unique_ptr<Command> MakeUserList();
std::unique_ptr<Command> MakeUserRevoke();
std::unique_ptr<Command> MakeVersion();
std::unique_ptr<Command> MakeWait();

}  // namespace coord::cli
