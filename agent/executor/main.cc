// coord-executor: started by an agent, ahead of each task, with the descriptors of spool/layout.h.
//
// It is two processes. The child does the work; the parent only waits, so that if either is
// killed, the other is still there to end the job's processes.
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "agent/executor/descendants.h"
#include "agent/executor/executor.h"
#include "agent/spool/cgroup.h"
#include "agent/spool/layout.h"
#include "common/flags/version.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/os/parent.h"
#include "common/os/unix_socket.h"

namespace coord::executor {
namespace {

// close_range(2) needs Linux 5.9, and Ascend hosts often run 4.19.
void CloseFrom(int first) {
  for (const std::string& name :
       ListDirectory("/proc/self/fd").value_or(std::vector<std::string>())) {
    if (int fd = 0; absl::SimpleAtoi(name, &fd) && fd >= first) close(fd);
  }
}

// Ranks get /dev/null to read.
void CloseTaskSocket() { dup2(Fd(open("/dev/null", O_RDONLY)).get(), spool::kTaskFd); }

int Work(pid_t parent) {
  AdoptOrphans();
  SignalWhenOrphaned(parent, SIGTERM);
  // What needs no task is done while no launch is waiting.
  EventLoop loop;
  FindAccount("root").IgnoreError();  // The first look-up sets the name service up.
  std::vector<Fd> given = ReceiveDescriptors(spool::kTaskFd);
  if (given.empty()) return 0;  // The agent had no use for its spare.
  CloseTaskSocket();
  v1::ExecutorInput input;
  if (!input.ParseFromFileDescriptor(given[0].get())) {
    std::fputs("the task is malformed\n", stderr);
    return 1;
  }
  given[0].Close();
  Fd upload = input.task().has_upload() && given.size() > 1 ? std::move(given[1]) : Fd();
  Executor executor(loop, std::move(input), std::move(upload));
  executor.Run();
  std::exit(0);  // Taking it apart would compete with the agent's report.
}

int Main() {
  // Ranks get nothing that we hold or were accidentally handed.
  for (int fd = spool::kOrderFd; fd <= spool::kDirectoryFd; ++fd) fcntl(fd, F_SETFD, FD_CLOEXEC);
  CloseFrom(spool::kDirectoryFd + 1);
  AdoptOrphans();
  const pid_t parent = getpid();
  const pid_t worker = fork();
  if (worker < 0) {
    std::perror("cannot start a process");
    return 1;
  }
  if (worker == 0) return Work(parent);
  CloseTaskSocket();
  int worker_status = 0;
  waitpid(worker, &worker_status, 0);
  const spool::TaskCgroup cgroup(absl::StrCat("/proc/self/fd/", spool::kDirectoryFd));
  const bool removed = cgroup.Remove();
  KillDescendants();
  if (!removed) cgroup.Remove();  // A process was slow to die.
  // Any other status than 0 tells the agent that the log says why.
  return WIFEXITED(worker_status) ? WEXITSTATUS(worker_status) : 0;
}

}  // namespace
}  // namespace coord::executor

int main(int argc, char** argv) {
  if (argc != 2 || fcntl(coord::spool::kDirectoryFd, F_GETFD) < 0) {
    std::fputs("coord-executor is started by coord-agent and coordctl, not by hand\n", stderr);
    return 2;
  }
  const absl::Status matched = coord::CheckStarterVersion("coord-executor", argv[1]);
  if (!matched.ok()) {
    std::fprintf(stderr, "%s\n", std::string(matched.message()).c_str());
    return 2;
  }
  return coord::executor::Main();
}
