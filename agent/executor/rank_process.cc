#include "agent/executor/rank_process.h"

#include <alloca.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/job/conventions.h"
#include "common/job/environment.h"
#include "common/os/parent.h"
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

// For what is often given as a command, and is not one.
const char* AdviceOnCommand(absl::string_view program) {
  if (absl::StrContains(program, ' ')) return "; if it is a line for a shell, put sh -c before it";
  if (absl::StrContains(program, '=')) return "; set a variable with -e NAME=VALUE";
  if (absl::EndsWith(program, ".py")) return "; put python3 before a script";
  if (absl::EndsWith(program, ".yaml") || absl::EndsWith(program, ".yml"))
    return "; put -f before a job file";
  return absl::EndsWith(program, ".sh") ? "; put bash before a script" : "";
}

}  // namespace

std::string CannotEnter(const std::string& directory, int error) {
  return absl::StrCat("cannot enter the directory ", Quoted(directory), ": ", std::strerror(error),
                      "; choose another with --chdir, or ship yours with --upload");
}

RankStarter::RankStarter(const v1::Task& task, const JobUser& user, std::string directory)
    : task_(task), user_(user), directory_(std::move(directory)) {
  RaiseOpenFileLimit();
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

void RankStarter::Add(v1::Task::Rank rank, Fd out, Fd err, Fd inherited) {
  const v1::Program& program = task_.program();
  std::vector<std::string> arguments(rank.wrapper().begin(), rank.wrapper().end());
  arguments.insert(arguments.end(), program.arguments().begin(), program.arguments().end());
  std::vector<std::string> environment;
  for (const v1::Variable* variable :
       ResolveEnvironment({&account_variables_, &program.variables(), &rank.variables()})) {
    environment.push_back(absl::StrCat(variable->name(), "=", variable->value()));
  }
  launches_.push_back({std::move(rank), std::move(arguments), std::move(environment),
                       std::move(out), std::move(err), std::move(inherited)});
}

absl::Status RankStarter::StartAll(const Enclosure& enclosure) {
  const absl::Cleanup close_their_ends = [this] { launches_.clear(); };
  void* shared = mmap(nullptr, launches_.size() * sizeof(Report), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return ErrnoError("cannot start the ranks");
  reports_ = static_cast<Report*>(shared);

  const pid_t executor = getpid();
  const pid_t child = enclosure.Fork();
  if (child == 0) _exit(RunStarter(executor));
  if (child < 0) return ErrnoError("cannot start the ranks");
  reports_[launches_.size() - 1].pid = child;
  return absl::OkStatus();
}

int RankStarter::RunStarter(pid_t executor) {
  Failure failure = EnterJob(executor);
  // execvp puts a copy of the arguments' pointers there. Its top must be a multiple of 16.
  const size_t stack_bytes = 64 * kKiB + size_t{16} * task_.program().arguments_size();
  char* const stack_top = static_cast<char*>(alloca(stack_bytes)) + stack_bytes;
  const size_t last = launches_.size() - 1;
  for (size_t local = 0; local < last; ++local) {
    auto run = [=, this] { return RunRank(local, executor, failure); };
    // The kernel writes the id down before the sibling can run, and so before it can be reaped.
    if (clone([](void* work) { return (*static_cast<decltype(run)*>(work))(); }, stack_top,
              CLONE_VM | CLONE_VFORK | CLONE_PARENT | CLONE_PARENT_SETTID | SIGCHLD, &run,
              &reports_[local].pid) < 0) {
      failure = {Step::kStartSibling, errno};
      break;
    }
  }
  return RunRank(last, executor, failure);
}

RankStarter::Failure RankStarter::EnterJob(pid_t executor) const {
  setsid();
  for (const int signal : {SIGCHLD, SIGPIPE, SIGTERM}) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (const Account& account = user_.account(); account.uid != geteuid()) {
    // Only a pipe's owner can open it again as /dev/stdout.
    for (const Launch& launch : launches_) {
      if (fchown(launch.out.get(), account.uid, account.gid) != 0 ||
          fchown(launch.err.get(), account.uid, account.gid) != 0) {
        return {Step::kSwitchUser, errno};
      }
    }
  }
  user_.TakeLimits();
  if (!user_.Become()) return {Step::kSwitchUser, errno};
  SignalWhenOrphaned(executor, SIGKILL);
  if (task_.program().has_umask()) umask(task_.program().umask());
  if (chdir(directory_.c_str()) != 0) return {Step::kEnterDirectory, errno};
  return {};
}

int RankStarter::RunRank(size_t local_rank, pid_t executor, Failure earlier) {
  setsid();
  SignalWhenOrphaned(executor, SIGKILL);
  const Failure failure = earlier.step == Step::kNone ? Exec(launches_[local_rank]) : earlier;
  reports_[local_rank].failure = failure;
  if (failure.step != Step::kExec) return kExitLauncherError;
  return failure.error == ENOENT ? kExitNotFound : kExitCannotRun;
}

RankStarter::Failure RankStarter::Exec(const Launch& launch) {
  dup2(launch.out.get(), STDOUT_FILENO);
  dup2(launch.err.get(), STDERR_FILENO);
  if (launch.inherited.valid()) fcntl(launch.inherited.get(), F_SETFD, 0);
  if (!Bind(launch.plan)) return {Step::kBind, errno};
  const std::vector<char*> arguments = ExecArray(launch.arguments);
  std::vector<char*> environment = ExecArray(launch.environment);
  environ = environment.data();  // execvp searches the rank's PATH.
  execvp(arguments[0], arguments.data());
  const int error = errno;
  const bool searched = !absl::StrContains(arguments[0], '/');
  return {Step::kExec, error == EACCES && searched && !ExistsOnPath(arguments[0]) ? ENOENT : error};
}

pid_t RankStarter::PidOf(size_t local_rank) const {
  return reports_ == nullptr ? 0 : std::atomic_ref(reports_[local_rank].pid).load();
}

std::optional<std::string> RankStarter::StartError(size_t local_rank) const {
  const Failure& failure = reports_[local_rank].failure;
  const char* cause = std::strerror(failure.error);
  const std::string& program = task_.program().arguments(0);
  switch (failure.step) {
    case Step::kNone:
      return std::nullopt;
    case Step::kStartSibling:
      return absl::StrCat("cannot start all of the node's ranks: ", cause);
    case Step::kBind:
      return absl::StrCat("cannot bind to the planned CPUs: ", cause, "; try --bind none");
    case Step::kSwitchUser:
      return absl::StrCat("cannot become user ", user_.account().name, ": ", cause);
    case Step::kEnterDirectory:
      return CannotEnter(directory_, failure.error);
    case Step::kExec:
      break;
  }
  const bool not_on_path = failure.error == ENOENT && !absl::StrContains(program, '/');
  return absl::StrCat("cannot run ", Quoted(program), ": ",
                      not_on_path ? "not found in PATH" : cause, AdviceOnCommand(program));
}

}  // namespace coord::executor
