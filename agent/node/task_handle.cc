#include "agent/node/task_handle.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include "absl/strings/ascii.h"
#include "agent/spool/cgroup.h"
#include "agent/spool/retention.h"
#include "agent/spool/status_journal.h"
#include "common/flags/flags.h"
#include "common/log/log.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/text/display.h"

namespace coord::agent {

TaskHandle::TaskHandle(EventLoop& loop, const std::string& spool, const std::string& run_id,
                       std::function<void(bool)> woken)
    : loop_(loop), directory_(absl::StrCat(spool, "/", run_id)), woken_(std::move(woken)) {
  status_.set_run_id(run_id);
}

TaskHandle::~TaskHandle() {
  // Its last word comes just before it exits.
  if (child_ != 0 && status_.ended()) waitpid(child_, nullptr, 0);
}

bool TaskHandle::Attach() {
  if (access(directory_.c_str(), F_OK) != 0) return false;
  if (!spool::ExecutorIsAlive(directory_) &&
      access((directory_ + spool::kStatusFile).c_str(), F_OK) != 0) {
    spool::RemoveTask(directory_);
    return false;
  }
  events_ = OpenFile(directory_ + spool::kEventFifo, O_RDONLY | O_NONBLOCK).value_or(Fd());
  orders_ = OpenFile(directory_ + spool::kOrderFifo, O_WRONLY | O_NONBLOCK).value_or(Fd());
  if (events_.valid()) Watch();
  Refresh();
  Send(spool::Order::kResumeOutput);
  return true;
}

absl::Status TaskHandle::Start(const v1::ExecutorInput& input, bool tethered,
                               const std::string& cgroup_parent, Fd upload,
                               const std::vector<Fd>& ports) {
  const std::string order_path = directory_ + spool::kOrderFifo;
  const std::string event_path = directory_ + spool::kEventFifo;
  if (mkdir(directory_.c_str(), 0700) != 0 || mkfifo(order_path.c_str(), 0600) != 0 ||
      mkfifo(event_path.c_str(), 0600) != 0) {
    return ErrnoError(absl::StrCat("cannot create ", directory_));
  }
  RETURN_IF_ERROR(spool::ReserveStatus(directory_, input.task().ranks_size()));
  // An executor that is a writer of its own orders never sees their end, and so outlives us.
  ASSIGN_OR_RETURN(const Fd its_orders,
                   OpenFile(order_path, (tethered ? O_RDONLY : O_RDWR) | O_NONBLOCK));
  ASSIGN_OR_RETURN(orders_, OpenFile(order_path, O_WRONLY | O_NONBLOCK));
  ASSIGN_OR_RETURN(events_, OpenFile(event_path, O_RDONLY | O_NONBLOCK));
  ASSIGN_OR_RETURN(const Fd its_events, OpenFile(event_path, O_WRONLY | O_NONBLOCK));
  ASSIGN_OR_RETURN(const Fd its_input, MemoryFile(input.SerializeAsString()));
  ASSIGN_OR_RETURN(const Fd log, OpenFile(directory_ + spool::kExecutorLog, O_WRONLY | O_CREAT));

  SpawnOptions executor{.arguments = {SiblingProgram("coord-executor"), directory_, kVersion},
                        .descriptors = {its_input.get(), log.get(), log.get(), its_orders.get(),
                                        its_events.get(), upload.get()}};
  for (const Fd& port : ports) executor.descriptors.push_back(port.get());
  if (!cgroup_parent.empty()) {
    const absl::Status made = spool::TaskCgroup::Create(directory_, cgroup_parent);
    if (!made.ok()) LogWarning("run ", status_.run_id(), " gets no cgroup: ", made.message());
  }
  const absl::StatusOr<pid_t> child = Spawn(executor);
  if (!child.ok()) spool::TaskCgroup(directory_).Remove();
  ASSIGN_OR_RETURN(child_, child);
  Watch();
  return absl::OkStatus();
}

void TaskHandle::Watch() {
  watch_.emplace(loop_, events_.get(), [this] { woken_(Refresh()); });
}

bool TaskHandle::Refresh() {
  char events[4 * kKiB];
  ssize_t count = 0;
  while (has_executor() && (count = read(events_.get(), events, sizeof events)) > 0) continue;
  std::optional<v1::TaskStatus> news = spool::ReadNewStatus(directory_, journal_offset_);
  const bool changed = news.has_value();
  if (changed) status_ = *std::move(news);
  if (count < 0) return changed;

  watch_.reset();
  events_.Close();
  orders_.Close();
  int wait_status = 0;
  if (child_ != 0) waitpid(std::exchange(child_, 0), &wait_status, 0);
  spool::TaskCgroup(directory_).Remove();
  if (status_.ended()) return changed;
  const bool refused = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) != 0;
  const std::string words =
      refused ? ReadFile(directory_ + spool::kExecutorLog, 4 * kKiB).value_or("") : "";
  if (words.empty()) {
    End("its executor ended without a word; it was killed, alone or with the agent's container");
    status_.set_loss(v1::TaskStatus::LOSS_EXECUTOR_VANISHED);
  } else {
    End(absl::StripAsciiWhitespace(words));
  }
  return true;
}

void TaskHandle::End(absl::string_view error) {
  status_.set_ended(true);
  status_.set_error(Printable(error));
}

void TaskHandle::EndByReboot() {
  End("the host has restarted");
  status_.set_loss(v1::TaskStatus::LOSS_HOST_RESTARTED);
}

void TaskHandle::Send(spool::Order order) {
  // This fails only if the executor is gone, which Refresh notices.
  [[maybe_unused]] const ssize_t ignored = write(orders_.get(), &order, 1);
}

}  // namespace coord::agent
