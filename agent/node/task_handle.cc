#include "agent/node/task_handle.h"

#include <sys/wait.h>

#include "absl/strings/ascii.h"
#include "agent/spool/cgroup.h"
#include "agent/spool/retention.h"
#include "agent/spool/status_journal.h"
#include "common/log/log.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::agent {

TaskHandle::TaskHandle(EventLoop& loop, const std::string& spool, const std::string& run_id,
                       std::function<void(bool)> woken)
    : loop_(loop), directory_(absl::StrCat(spool, "/", run_id)), woken_(std::move(woken)) {
  status_.set_run_id(run_id);
}

TaskHandle::~TaskHandle() {
  // Its last word comes just before it exits.
  if (executor_.child != 0 && status_.ended()) waitpid(executor_.child, nullptr, 0);
}

bool TaskHandle::Attach() {
  if (access(directory_.c_str(), F_OK) != 0) return false;
  if (!spool::ExecutorIsAlive(directory_) &&
      access((directory_ + spool::kStatusFile).c_str(), F_OK) != 0) {
    spool::RemoveTask(directory_);
    return false;
  }
  executor_.events = OpenFile(directory_ + spool::kEventFifo, O_RDONLY | O_NONBLOCK).value_or(Fd());
  executor_.orders = OpenFile(directory_ + spool::kOrderFifo, O_WRONLY | O_NONBLOCK).value_or(Fd());
  if (executor_.events.valid()) Watch();
  Refresh();
  Send(spool::Order::kResumeOutput);
  return true;
}

absl::Status TaskHandle::Start(SpareExecutor& spare, v1::ExecutorInput input,
                               const std::string& cgroup_parent, Fd upload,
                               const std::vector<Fd>& ports) {
  input.set_directory(directory_);
  ASSIGN_OR_RETURN(const Fd its_input, MemoryFile(input.SerializeAsString()));
  std::vector<int> descriptors = {its_input.get()};
  if (upload.valid()) descriptors.push_back(upload.get());
  for (const Fd& port : ports) descriptors.push_back(port.get());
  RETURN_IF_ERROR(spare.MoveTo(directory_));
  if (!cgroup_parent.empty()) {
    const absl::Status made = spool::TaskCgroup::Create(directory_, cgroup_parent);
    if (!made.ok()) LogWarning("run ", status_.run_id(), " gets no cgroup: ", made.message());
  }
  ASSIGN_OR_RETURN(executor_, spare.Assign(descriptors));
  Watch();
  return absl::OkStatus();
}

void TaskHandle::Watch() {
  watch_.emplace(loop_, executor_.events.get(), [this] { woken_(Refresh()); });
}

bool TaskHandle::Refresh() {
  char events[4 * kKiB];
  ssize_t count = 0;
  while (has_executor() && (count = read(executor_.events.get(), events, sizeof events)) > 0)
    continue;
  const bool changed = spool::ReadNewStatus(directory_, journal_offset_, status_);
  if (count < 0) return changed;

  watch_.reset();
  executor_.events.Close();
  executor_.orders.Close();
  int wait_status = 0;
  if (executor_.child != 0) waitpid(std::exchange(executor_.child, 0), &wait_status, 0);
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
  [[maybe_unused]] const ssize_t ignored = write(executor_.orders.get(), &order, 1);
}

}  // namespace coord::agent
