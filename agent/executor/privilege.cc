#include "agent/executor/privilege.h"

#include <grp.h>
#include <sys/wait.h>

#include "common/os/file.h"

namespace coord::executor {

absl::StatusOr<JobUser> JobUser::Resolve(const std::string& name, bool allow_root) {
  JobUser user;
  ASSIGN_OR_RETURN(user.account_, name.empty() ? CurrentAccount() : FindAccount(name));
  if (user.account_.uid == 0 && !allow_root) {
    return absl::PermissionDeniedError(
        "this agent does not run ranks as root; use the credential of another user "
        "(coordd --admin-user), or start the agent with --allow-root");
  }
  if (user.account_.uid == geteuid()) return user;
  if (geteuid() != 0) {
    return absl::PermissionDeniedError(absl::StrCat("this agent runs as ", CurrentAccount().name,
                                                    " and so cannot run ranks as ", name,
                                                    "; start it as root or as ", name));
  }
  int count = 64;
  do {
    user.groups_.resize(count);
  } while (getgrouplist(name.c_str(), user.account_.gid, user.groups_.data(), &count) < 0);
  user.groups_.resize(count);
  return user;
}

bool JobUser::Become() const {
  return account_.uid == geteuid() || (setgroups(groups_.size(), groups_.data()) == 0 &&
                                       setgid(account_.gid) == 0 && setuid(account_.uid) == 0);
}

absl::Status JobUser::Run(const std::function<absl::Status()>& work) const {
  ASSIGN_OR_RETURN(Pipe report, MakePipe());
  const pid_t child = fork();
  if (child < 0) return ErrnoError("cannot start a process");
  if (child == 0) {
    const absl::Status status = Become() ? work() : ErrnoError("cannot switch user");
    WriteAll(report.write.get(), status.message()).IgnoreError();
    _exit(status.ok() ? 0 : 1);
  }
  report.write.Close();
  const std::string message = ReadAll(report.read.get(), kMiB).value_or("");
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status == 0) return absl::OkStatus();
  return absl::UnknownError(message.empty() ? "a helper process was killed" : message);
}

}  // namespace coord::executor
