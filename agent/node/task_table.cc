#include "agent/node/task_table.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "agent/spool/cgroup.h"
#include "common/flags/version.h"
#include "common/job/conventions.h"
#include "common/job/environment.h"
#include "common/job/inherit.h"
#include "common/log/log.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/process.h"

namespace coord::agent {
namespace {

// The next spare executor waits until the task that took the last one has got going.
constexpr absl::Duration kSpareDelay = absl::Milliseconds(250);

// How soon after new output to look at the spool: before a flood could overshoot by much.
absl::Duration PruneDelay(const TaskOptions& options) {
  constexpr double kFloodBytesPerSecond = 1e9;
  const double seconds =
      static_cast<double>(options.retention.Room(options.spool)) / kFloodBytesPerSecond;
  return std::clamp(absl::Seconds(seconds), absl::Milliseconds(20), absl::Seconds(10));
}

bool IsTurnToTidy(absl::string_view run_id) {
  uint64_t job = 0;
  return absl::SimpleAtoi(run_id.substr(0, run_id.find('-')), &job) && job % 16 == 0;
}

// Only the node knows where coord is installed.
void LocateOwnProgram(v1::Program& program) {
  program.set_arguments(0, SiblingProgram(program.arguments(0)));
  AddVariable(*program.mutable_variables(), v1::ORIGIN_GENERATED, kStarterVersionVariable,
              kVersion);
}

void AddAgentsVariables(v1::Task& task) {
  v1::Program& program = *task.mutable_program();
  for (const absl::string_view entry : CurrentEnvironment()) {
    const size_t equals = entry.find('=');
    if (equals == absl::string_view::npos) continue;
    if (!task.as_agent() && !Travels(entry.substr(0, equals), /*stays_on_this_host=*/false))
      continue;
    AddVariable(*program.mutable_variables(), v1::ORIGIN_INHERITED, entry.substr(0, equals),
                entry.substr(equals + 1));
  }
}

}  // namespace

TaskTable::TaskTable(EventLoop& loop, rpc::Channel& coordinator, PortPool& ports,
                     TaskOptions options, Reporter report)
    : loop_(loop),
      coordinator_(coordinator),
      ports_(ports),
      options_(std::move(options)),
      report_(std::move(report)),
      prune_timer_(loop, [this] { Prune(); }) {
  if (!options_.tethered) PickUpTasks();
  if (options_.expects_tasks) ReadySpare().IgnoreError();
}

void TaskTable::PickUpTasks() {
  for (const std::string& run_id :
       ListDirectory(options_.spool).value_or(std::vector<std::string>())) {
    const std::string directory = absl::StrCat(options_.spool, "/", run_id);
    if (!spool::ExecutorIsAlive(directory)) {
      spool::TaskCgroup(directory).Remove();
      continue;
    }
    LogInfo("run ", run_id, " is still going");
    Attach(Add(run_id));
  }
}

TaskTable::Entry& TaskTable::Add(const std::string& run_id) {
  Entry& entry = tasks_[run_id];
  entry.handle =
      std::make_unique<TaskHandle>(loop_, options_.spool, run_id, [this, &entry](bool changed) {
        if (entry.fences) entry.fences->Wake(entry.handle->status().started());
        OnNews(entry, changed);
      });
  return entry;
}

bool TaskTable::Attach(Entry& entry) {
  if (!entry.handle->Attach()) return false;
  if (entry.handle->has_executor()) RelayFences(entry);
  NoteFirstOutput(entry);
  return true;
}

void TaskTable::RelayFences(Entry& entry) {
  entry.fences.emplace(loop_, coordinator_, options_.spool, entry.handle->status().run_id());
}

void TaskTable::Obey(v1::TaskOrder order) {
  const bool known = tasks_.contains(order.run_id());
  Entry& entry = known ? tasks_.at(order.run_id()) : Add(order.run_id());
  TaskHandle& task = *entry.handle;
  assigned_.insert(order.run_id());
  const bool rebooted = order.age_ns() > UptimeNanos();
  if (!known && Attach(entry)) {
    if (rebooted && task.status().loss() == v1::TaskStatus::LOSS_EXECUTOR_VANISHED)
      task.EndByReboot();
    report_(task.status());
  }

  if (task.status().ended()) {
    if (known && order.goal() == v1::TaskOrder::GOAL_KILL) report_(task.status());
    return;
  }
  if (order.has_task())
    entry.planned_ports.assign(order.task().ports().begin(), order.task().ports().end());
  if (task.has_executor()) {
    if (order.goal() == v1::TaskOrder::GOAL_STOP) task.Send(spool::Order::kStop);
    if (order.goal() == v1::TaskOrder::GOAL_STOP_AFTER_FAILURE)
      task.Send(spool::Order::kStopAfterFailure);
    if (order.goal() == v1::TaskOrder::GOAL_KILL) task.Send(spool::Order::kKill);
  } else if (rebooted) {
    task.EndByReboot();
    OnNews(entry, /*status_changed=*/true);
  } else if (order.goal() != v1::TaskOrder::GOAL_RUN) {
    End(entry, "");
  } else if (!order.has_task()) {
    End(entry, "its agent has no record of the job; was the agent's state directory replaced?");
  } else if (order.task().has_upload()) {
    DownloadAndStart(entry, std::move(*order.mutable_task()));
  } else {
    Start(entry, std::move(*order.mutable_task()), Fd());
  }
}

void TaskTable::DownloadAndStart(Entry& entry, v1::Task task) {
  const auto upload = std::make_shared<std::string>();
  v1::FetchUploadRequest request;
  request.set_run_id(task.run_id());
  entry.download = rpc::Open(coordinator_, rpc::kFetchUpload);
  entry.download.Listen(
      {.message = [upload](const v1::UploadPiece& piece) { upload->append(piece.data()); },
       .closed =
           [this, &entry, upload, task = std::move(task)](const absl::Status& status) {
             // The order comes again with the next connection.
             if (absl::IsUnavailable(status)) return;
             absl::StatusOr<Fd> file = status.ok() ? MemoryFile(*upload) : status;
             if (file.ok()) return Start(entry, task, *std::move(file));
             End(entry, absl::StrCat("cannot fetch the upload: ", file.status().message()));
           }});
  entry.download.Send(request);
}

void TaskTable::Start(Entry& entry, v1::Task task, Fd upload) {
  LogInfo("starting run ", task.run_id(), " for ", task.user());
  const absl::Status admitted = options_.admit ? options_.admit(task) : absl::OkStatus();
  if (!admitted.ok()) return End(entry, admitted.message());
  std::vector<Fd> ports;
  for (const uint32_t port : task.ports()) {
    absl::StatusOr<Fd> socket = ports_.Take(port);
    if (!socket.ok()) return End(entry, socket.status().message());
    ports.push_back(*std::move(socket));
  }
  if (task.program().own_program()) LocateOwnProgram(*task.mutable_program());
  if (task.as_agent() || options_.share_environment) AddAgentsVariables(task);
  if (task.has_wireup()) RelayFences(entry);
  v1::ExecutorInput input;
  *input.mutable_task() = std::move(task);
  input.set_allow_root(options_.allow_root || input.task().as_agent());
  if (options_.open_files) input.set_open_files(*options_.open_files);
  input.set_segment_bytes(options_.retention.SegmentBytes(options_.spool));
  absl::Status started = ReadySpare();
  if (started.ok()) {
    started = entry.handle->Start(*std::exchange(spare_, nullptr), std::move(input),
                                  options_.cgroup_parent, std::move(upload), ports);
  }
  if (!options_.tethered && !spare_timer_.pending()) spare_timer_.Start(kSpareDelay);
  // A tethered agent may not live to see its timer, so some tidy up while their ranks start.
  if (options_.tethered && IsTurnToTidy(entry.handle->status().run_id())) Prune();
  if (!started.ok()) End(entry, started.message());
}

absl::Status TaskTable::ReadySpare() {
  if (spare_ && spare_->IsUsable()) return absl::OkStatus();
  spare_.reset();
  ASSIGN_OR_RETURN(spare_, SpareExecutor::Start(options_.spool, options_.tethered));
  return absl::OkStatus();
}

void TaskTable::End(Entry& entry, absl::string_view error) {
  entry.download = {};
  for (const uint32_t port : entry.planned_ports) ports_.Drop(port);
  entry.handle->End(error);
  OnNews(entry, /*status_changed=*/true);
}

void TaskTable::OnNews(Entry& entry, bool status_changed) {
  const v1::TaskStatus& status = entry.handle->status();
  NoteFirstOutput(entry);
  if (status_changed) report_(status);
  if (status_changed && status.ended()) {
    LogInfo("run ", status.run_id(), " has ended", status.error().empty() ? "" : ": ",
            status.error());
  }
  for (auto& [id, sender] : senders_) {
    if (sender.run_id() == status.run_id()) sender.Wake(status.ended());
  }
  if (!prune_timer_.pending()) prune_timer_.Start(PruneDelay(options_));
}

void TaskTable::NoteFirstOutput(Entry& entry) {
  const v1::TaskStatus& status = entry.handle->status();
  if (!status.has_output() || std::exchange(entry.has_output, true)) return;
  if (!HasLosslessReader(status.run_id())) holds_.AwaitFirstReader(status.run_id());
}

void TaskTable::Reconcile(const v1::Assignments& assignments) {
  assigned_ = {assignments.run_ids().begin(), assignments.run_ids().end()};
  std::erase_if(tasks_, [this](auto& item) {
    if (assigned_.contains(item.first)) return false;
    item.second.handle->Send(spool::Order::kKill);  // Its job has ended, and its grace with it.
    return !item.second.handle->has_executor();
  });
}

void TaskTable::SendOutput(const v1::ReadOutput& request) {
  const auto task = tasks_.find(request.run_id());
  const bool ended = task == tasks_.end() || task->second.handle->status().ended();
  v1::OutputQuery unreceived = request.query();
  for (auto& [rank, cursor] : *unreceived.mutable_cursors())
    cursor = std::min(cursor, NeededFrom(request.run_id(), rank));
  if (request.query().lossless()) holds_.Release(request.run_id());
  const uint64_t id = next_sender_++;
  senders_.try_emplace(id, loop_, coordinator_, options_.spool, request, std::move(unreceived),
                       ended, std::bind_front(&TaskTable::OnSenderDone, this, id));
}

void TaskTable::OnSenderDone(uint64_t id, bool delivered) {
  const auto removed = senders_.extract(id);
  const OutputSender& sender = removed.mapped();
  // The reader may be back before its old stream is known to be broken.
  if (!delivered && sender.unreceived().lossless() && !HasLosslessReader(sender.run_id()))
    holds_.AwaitReturn(sender.run_id(), sender.unreceived());
}

bool TaskTable::HasLosslessReader(const std::string& run_id) const {
  return std::ranges::any_of(senders_, [&](const auto& item) {
    return item.second.run_id() == run_id && item.second.unreceived().lossless();
  });
}

void TaskTable::ReportAll() {
  for (const auto& [run_id, entry] : tasks_) report_(entry.handle->status());
}

void TaskTable::StopAll() {
  for (auto& [run_id, entry] : tasks_) {
    entry.handle->Send(spool::Order::kStop);
    if (entry.handle->has_executor() || entry.handle->status().ended()) continue;
    // It is waiting for its upload. The next agent will get its order, if there can be one.
    entry.download = {};
    if (options_.tethered) End(entry, "its agent was terminated");
  }
}

size_t TaskTable::running() const {
  return std::ranges::count_if(tasks_,
                               [](const auto& task) { return task.second.handle->has_executor(); });
}

uint64_t TaskTable::NeededFrom(const std::string& run_id, uint32_t rank) const {
  uint64_t offset = holds_.NeededFrom(run_id, rank);
  for (const auto& [id, sender] : senders_) {
    if (sender.run_id() == run_id)
      offset = std::min(offset, spool::NeededFrom(sender.unreceived(), rank));
  }
  return offset;
}

void TaskTable::Prune() {
  holds_.DropExpired();
  spool::SpoolUse use{.assigned = assigned_,
                      .needed_from = std::bind_front(&TaskTable::NeededFrom, this)};
  for (const auto& [run_id, entry] : tasks_) {
    if (entry.handle->has_executor()) use.running.insert(run_id);
  }
  const std::set<std::string> blocking =
      spool::EnforceRetention(options_.spool, options_.retention, use);
  for (auto& [run_id, entry] : tasks_) {
    const bool pause = blocking.contains(run_id);
    if (std::exchange(entry.paused, pause) == pause) continue;
    entry.handle->Send(pause ? spool::Order::kPauseOutput : spool::Order::kResumeOutput);
  }
  // So that the next look finds little that must stay.
  for (auto& [id, sender] : senders_) sender.AskForReceipt();
  if (!blocking.empty()) prune_timer_.Start(PruneDelay(options_));
}

}  // namespace coord::agent
