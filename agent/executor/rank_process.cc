#include "agent/executor/rank_process.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/job/conventions.h"
#include "common/job/environment.h"
#include "common/os/process.h"
#include "common/text/display.h"

namespace coord::executor {
namespace {

constexpr char kStandardPath[] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The kernel's form of a set of CPUs or NUMA nodes.
std::vector<unsigned long> BitMask(absl::Span<const uint32_t> bits) {
  constexpr size_t kWordBits = 8 * sizeof(unsigned long);
  std::vector<unsigned long> mask(*std::ranges::max_element(bits) / kWordBits + 1);
  for (const uint32_t bit : bits) mask[bit / kWordBits] |= 1UL << bit % kWordBits;
  return mask;
}

bool Bind(const v1::Task::Rank& rank) {
  if (rank.memory_nodes_size() == 1) {
    // A preference, so that a full node spills over and does not kill the rank. Containers often
    // forbid the call; memory then still comes from near the CPUs that first touch it.
    const std::vector<unsigned long> mask = BitMask(rank.memory_nodes());
    syscall(SYS_set_mempolicy, MPOL_PREFERRED, mask.data(), 8 * sizeof mask[0] * mask.size() + 1);
  }
  if (rank.cpus().empty()) return true;
  const std::vector<unsigned long> mask = BitMask(rank.cpus());
  return syscall(SYS_sched_setaffinity, 0, sizeof mask[0] * mask.size(), mask.data()) == 0;
}

// execvp says "permission denied" for a missing program if it may not search a part of PATH.
bool ExistsOnPath(const std::string& program) {
  const std::vector<std::string> directories = absl::StrSplit(GetEnv("PATH"), ':');
  return std::ranges::any_of(directories, [&](const std::string& directory) {
    return access(absl::StrCat(directory, "/", program).c_str(), F_OK) == 0;
  });
}

}  // namespace

std::string CannotEnter(const std::string& directory, int error) {
  return absl::StrCat("cannot enter the directory ", Quoted(directory), ": ", std::strerror(error),
                      "; choose another with --chdir, or ship yours with --upload");
}

absl::StatusOr<RankStarter> RankStarter::Create(const v1::Task& task, const JobUser& user,
                                                std::string directory) {
  RaiseOpenFileLimit();
  ASSIGN_OR_RETURN(Pipe failures, MakePipe());
  fcntl(failures.read.get(), F_SETFL, O_NONBLOCK);
  return RankStarter(task, user, std::move(directory), std::move(failures));
}

RankStarter::RankStarter(const v1::Task& task, const JobUser& user, std::string directory,
                         Pipe failures)
    : task_(task),
      user_(user),
      directory_(std::move(directory)),
      failure_pipe_(std::move(failures)) {
  const Account& account = user.account();
  for (const auto& [name, value] :
       std::initializer_list<std::pair<const char*, absl::string_view>>{{"HOME", account.home},
                                                                        {"LOGNAME", account.name},
                                                                        {"PATH", kStandardPath},
                                                                        {"PWD", directory_},
                                                                        {"SHELL", account.shell},
                                                                        {"USER", account.name}}) {
    AddVariable(account_variables_, v1::ORIGIN_ACCOUNT, name, value);
  }
}

absl::StatusOr<pid_t> RankStarter::Start(const Enclosure& enclosure, const v1::Task::Rank& rank,
                                         int stdout_fd, int stderr_fd) const {
  std::vector<std::string> arguments(rank.wrapper().begin(), rank.wrapper().end());
  arguments.insert(arguments.end(), task_.program().arguments().begin(),
                   task_.program().arguments().end());
  std::vector<std::string> environment;
  for (const v1::Variable* variable :
       ResolveEnvironment({&account_variables_, &task_.program().variables(), &rank.variables()})) {
    environment.push_back(absl::StrCat(variable->name(), "=", variable->value()));
  }
  const std::vector<char*> argument_array = ExecArray(arguments);
  std::vector<char*> environment_array = ExecArray(environment);

  // The child must not run the executor's signal handlers.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &previous);
  const pid_t executor = getpid();
  const pid_t child = enclosure.Fork();
  if (child == 0) {
    dup2(stdout_fd, STDOUT_FILENO);
    dup2(stderr_fd, STDERR_FILENO);
    const Step step = BecomeRank(rank, executor, argument_array.data(), environment_array.data());
    const Failure failure{rank.rank(), step, errno};
    WriteAll(failure_pipe_.write.get(), {reinterpret_cast<const char*>(&failure), sizeof failure})
        .IgnoreError();
    if (step != Step::kExec) _exit(kExitLauncherError);
    _exit(failure.error == ENOENT ? kExitNotFound : kExitCannotRun);
  }
  const int error = errno;
  sigprocmask(SIG_SETMASK, &previous, nullptr);
  if (child < 0) return ErrnoError(absl::StrCat("cannot start rank ", rank.rank()), error);
  return child;
}

RankStarter::Step RankStarter::BecomeRank(const v1::Task::Rank& rank, pid_t executor,
                                          char* const* arguments, char** environment) const {
  setsid();
  if (!Bind(rank)) return Step::kBind;
  // Only a pipe's owner can open it again as /dev/stdout.
  const Account& account = user_.account();
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (account.uid != geteuid() && fchown(fd, account.uid, account.gid) != 0)
      return Step::kSwitchUser;
  }
  user_.TakeLimits();
  if (!user_.Become()) return Step::kSwitchUser;
  // Switching user clears this, so it comes after.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != executor) _exit(kExitLauncherError);
  for (const int signal : {SIGCHLD, SIGPIPE, SIGTERM}) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  if (task_.program().has_umask()) umask(task_.program().umask());
  if (chdir(directory_.c_str()) != 0) return Step::kEnterDirectory;
  environ = environment;  // execvp searches the rank's PATH.
  execvp(arguments[0], arguments);
  const int error = errno;
  const bool searched = !absl::StrContains(arguments[0], '/');
  errno = error == EACCES && searched && !ExistsOnPath(arguments[0]) ? ENOENT : error;
  return Step::kExec;
}

std::optional<std::string> RankStarter::StartError(uint32_t rank) {
  for (Failure failure{}; read(failure_pipe_.read.get(), &failure, sizeof failure) > 0;) {
    failures_.push_back(failure);
  }
  const auto failure = std::ranges::find(failures_, rank, &Failure::rank);
  if (failure == failures_.end()) return std::nullopt;
  const char* cause = std::strerror(failure->error);
  const std::string& program = task_.program().arguments(0);
  switch (failure->step) {
    case Step::kBind:
      return absl::StrCat("cannot bind to the planned CPUs: ", cause, "; try --bind none");
    case Step::kSwitchUser:
      return absl::StrCat("cannot become user ", user_.account().name, ": ", cause);
    case Step::kEnterDirectory:
      return CannotEnter(directory_, failure->error);
    case Step::kExec:
      break;
  }
  const bool not_on_path = failure->error == ENOENT && !absl::StrContains(program, '/');
  return absl::StrCat("cannot run ", Quoted(program), ": ",
                      not_on_path ? "not found in PATH" : cause,
                      absl::EndsWith(program, ".py") ? "; put python3 before a script" : "");
}

}  // namespace coord::executor
