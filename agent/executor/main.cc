// coord-executor: started by an agent, once per task, with the descriptors of spool/layout.h.
//
// It is two processes. The child does the work; the parent only waits, so that if either is
// killed, the other is still there to end the job's processes.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "agent/executor/descendants.h"
#include "agent/executor/executor.h"
#include "agent/spool/cgroup.h"
#include "agent/spool/layout.h"
#include "common/flags/version.h"
#include "common/os/file.h"

namespace coord::executor {
namespace {

// close_range(2) needs Linux 5.9, and Ascend hosts often run 4.19.
void CloseFrom(int first) {
  for (const std::string& name :
       ListDirectory("/proc/self/fd").value_or(std::vector<std::string>())) {
    if (int fd = 0; absl::SimpleAtoi(name, &fd) && fd >= first) close(fd);
  }
}

int Main(const std::string& task_directory) {
  v1::ExecutorInput input;
  if (!input.ParseFromFileDescriptor(spool::kInputFd)) {
    std::fputs("the task is malformed\n", stderr);
    return 1;
  }
  // Ranks get /dev/null to read, and nothing else that we hold or were accidentally handed.
  dup2(Fd(open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
  const int first_stray = spool::kFirstPortFd + input.task().ports_size();
  for (int fd = spool::kOrderFd; fd < first_stray; ++fd) fcntl(fd, F_SETFD, FD_CLOEXEC);
  CloseFrom(first_stray);

  const spool::TaskCgroup cgroup(task_directory);
  AdoptOrphans();
  const pid_t worker = fork();
  if (worker < 0) {
    std::perror("cannot start a process");
    return 1;
  }
  if (worker == 0) {
    AdoptOrphans();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    Executor(task_directory, std::move(input)).Run();
    return 0;
  }
  waitpid(worker, nullptr, 0);
  cgroup.Remove();
  KillDescendants();
  cgroup.Remove();  // Again, in case a process was slow to die.
  return 0;
}

}  // namespace
}  // namespace coord::executor

int main(int argc, char** argv) {
  if (argc < 2 || argv[1][0] != '/') {
    std::fputs("coord-executor is started by coord-agent and coordctl, not by hand\n", stderr);
    return 2;
  }
  const absl::Status matched =
      coord::CheckStarterVersion("coord-executor", argc > 2 ? argv[2] : "unknown");
  if (!matched.ok()) {
    std::fprintf(stderr, "%s\n", std::string(matched.message()).c_str());
    return 2;
  }
  return coord::executor::Main(argv[1]);
}
