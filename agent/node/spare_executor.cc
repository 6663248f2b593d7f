#include "agent/node/spare_executor.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "agent/spool/layout.h"
#include "agent/spool/retention.h"
#include "agent/spool/status_journal.h"
#include "common/flags/version.h"
#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/os/process.h"
#include "common/os/unix_socket.h"

namespace coord::agent {
namespace {

std::string Program() { return SiblingProgram("coord-executor"); }

ino_t InstalledProgram() {
  struct stat facts {};
  stat(Program().c_str(), &facts);
  return facts.st_ino;
}

}  // namespace

absl::StatusOr<std::unique_ptr<SpareExecutor>> SpareExecutor::Start(const std::string& spool,
                                                                    bool tethered) {
  // Named like an errand, so that retention soon removes one that a crash has left.
  std::unique_ptr<SpareExecutor> spare(
      new SpareExecutor(absl::StrCat(spool, "/", kErrandPrefix, "spare-", RandomHex(8))));
  RETURN_IF_ERROR(spare->Spawn(tethered));
  return spare;
}

absl::Status SpareExecutor::Spawn(bool tethered) {
  const std::string order_path = directory_ + spool::kOrderFifo;
  const std::string event_path = directory_ + spool::kEventFifo;
  if (mkdir(directory_.c_str(), 0700) != 0 || mkfifo(order_path.c_str(), 0600) != 0 ||
      mkfifo(event_path.c_str(), 0600) != 0) {
    return ErrnoError(absl::StrCat("cannot create ", directory_));
  }
  RETURN_IF_ERROR(spool::ReserveStatus(directory_));
  // An executor that is a writer of its own orders never sees their end, and so outlives us.
  ASSIGN_OR_RETURN(const Fd its_orders,
                   OpenFile(order_path, (tethered ? O_RDONLY : O_RDWR) | O_NONBLOCK));
  ASSIGN_OR_RETURN(link_.orders, OpenFile(order_path, O_WRONLY | O_NONBLOCK));
  ASSIGN_OR_RETURN(link_.events, OpenFile(event_path, O_RDONLY | O_NONBLOCK));
  ASSIGN_OR_RETURN(const Fd its_events, OpenFile(event_path, O_WRONLY | O_NONBLOCK));
  ASSIGN_OR_RETURN(const Fd its_directory, OpenFile(directory_, O_PATH));
  ASSIGN_OR_RETURN(const Fd log, OpenFile(directory_ + spool::kExecutorLog, O_WRONLY | O_CREAT));
  Fd its_socket;
  ASSIGN_OR_RETURN(std::tie(task_socket_, its_socket), MakeSocketPair(SOCK_SEQPACKET));
  program_ = InstalledProgram();
  ASSIGN_OR_RETURN(
      link_.child,
      coord::Spawn({.arguments = {Program(), kVersion},
                    .descriptors = {its_socket.get(), log.get(), log.get(), its_orders.get(),
                                    its_events.get(), its_directory.get()}}));
  return absl::OkStatus();
}

SpareExecutor::~SpareExecutor() {
  if (directory_.empty()) return;
  if (link_.child != 0) {
    // Its two processes end in order when there is no task to wait for, unless they are suspended.
    shutdown(task_socket_.get(), SHUT_WR);
    kill(-link_.child, SIGCONT);
    TEMP_FAILURE_RETRY(waitpid(link_.child, nullptr, 0));
  }
  spool::RemoveTask(directory_);
}

bool SpareExecutor::IsUsable() const {
  pollfd hang_up{.fd = task_socket_.get()};
  return poll(&hang_up, 1, 0) == 0 && program_ == InstalledProgram() &&
         access(directory_.c_str(), F_OK) == 0;
}

absl::Status SpareExecutor::MoveTo(const std::string& task_directory) {
  if (std::rename(directory_.c_str(), task_directory.c_str()) != 0)
    return ErrnoError(absl::StrCat("cannot create ", task_directory));
  directory_ = task_directory;
  return absl::OkStatus();
}

absl::StatusOr<ExecutorLink> SpareExecutor::Assign(absl::Span<const int> descriptors) {
  const absl::Status sent = SendDescriptors(task_socket_.get(), descriptors);
  // One that has already exited has written why in its log, which is the better error.
  if (!sent.ok() && IsUsable()) return WithContext(sent, "cannot give the executor its task");
  directory_.clear();
  return std::move(link_);
}

}  // namespace coord::agent
