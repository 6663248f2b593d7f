#include "agent/executor/privilege.h"

#include <grp.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/match.h"
#include "common/job/conventions.h"
#include "common/os/file.h"

namespace coord::executor {
namespace {

constexpr char kOomScore[] = "/proc/self/oom_score_adj";

}  // namespace

absl::StatusOr<JobUser> JobUser::Resolve(const std::string& name, bool allow_root,
                                         std::optional<rlim_t> open_files) {
  JobUser user;
  ASSIGN_OR_RETURN(user.account_, name.empty() ? CurrentAccount() : FindAccount(name));
  if (user.account_.uid == 0 && !allow_root) {
    return absl::PermissionDeniedError(
        "this agent does not run ranks as root; use the credential of another user "
        "(coordctl user add), or start the agent with --allow-root");
  }
  rlimit own{};
  getrlimit(RLIMIT_NOFILE, &own);
  const rlim_t usual_open_files = open_files.value_or(own.rlim_cur);
  user.limits_[RLIMIT_NOFILE].soft = usual_open_files;
  // A positive score stays, or the kernel would choose the agent before its ranks.
  user.sheds_oom_protection_ =
      !name.empty() && absl::StartsWith(ReadFile(kOomScore).value_or(""), "-");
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
  user.limits_ = ParseLimits(ReadLimitsFiles(), user.account_, user.groups_);
  std::optional<rlim_t>& soft = user.limits_[RLIMIT_NOFILE].soft;
  soft = soft.value_or(usual_open_files);
  return user;
}

void JobUser::TakeLimits() const {
  if (sheds_oom_protection_)
    WriteAll(OpenFile(kOomScore, O_WRONLY).value_or(Fd()).get(), "0").IgnoreError();
  ApplyLimits(limits_);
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
