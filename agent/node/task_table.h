#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "agent/node/fence_relay.h"
#include "agent/node/output_holds.h"
#include "agent/node/output_sender.h"
#include "agent/node/port_pool.h"
#include "agent/node/task_handle.h"
#include "agent/spool/retention.h"
#include "common/rpc/agent_methods.h"

namespace coord::agent {

struct TaskOptions {
  std::string spool;  // Absolute.
  spool::RetentionPolicy retention;
  bool allow_root = false;
  std::optional<uint64_t> open_files;  // The soft limit for ranks, if not this process's.
  std::string cgroup_parent;           // Empty: tasks get no cgroups.
  bool share_environment = false;      // Ranks get the agent's variables, above the caller's.
  // Tasks end with this process. It may share the spool with others like it.
  bool tethered = false;
  bool expects_tasks = true;  // So an executor is started at once.
  // Optional: asked just before a task starts, which fails instead if the answer is an error.
  std::function<absl::Status(const v1::Task&)> admit;
};

// Makes this node's tasks what the coordinator says they should be, and serves their output.
class TaskTable {
 public:
  using Reporter = std::function<void(const v1::TaskStatus&)>;

  // Picks up the tasks that an earlier agent left running.
  TaskTable(EventLoop& loop, rpc::Channel& coordinator, PortPool& ports, TaskOptions options,
            Reporter report);

  void Obey(v1::TaskOrder order);
  // Kills the tasks that are not assigned, and forgets those of them that have ended.
  void Reconcile(const v1::Assignments& assignments);
  void SendOutput(const v1::ReadOutput& request);
  void SetCutOff(bool from_coordinator) { holds_.SetCutOff(from_coordinator); }
  void ReportAll();
  void StopAll();
  size_t running() const;

 private:
  struct Entry {
    std::unique_ptr<TaskHandle> handle;
    std::optional<FenceRelay> fences;  // If the task may have any.
    rpc::Stream<v1::UploadPiece, v1::FetchUploadRequest> download;
    std::vector<uint32_t> planned_ports;
    bool has_output = false;
    bool paused = false;
  };

  void PickUpTasks();
  Entry& Add(const std::string& run_id);
  bool Attach(Entry& entry);
  void RelayFences(Entry& entry);
  void DownloadAndStart(Entry& entry, v1::Task task);
  void Start(Entry& entry, v1::Task task, Fd upload);
  absl::Status ReadySpare();
  void End(Entry& entry, absl::string_view error);
  void OnNews(Entry& entry, bool status_changed);
  void NoteFirstOutput(Entry& entry);
  void OnSenderDone(uint64_t id, bool delivered);
  bool HasLosslessReader(const std::string& run_id) const;
  uint64_t NeededFrom(const std::string& run_id, uint32_t rank) const;
  void Prune();

  EventLoop& loop_;
  rpc::Channel& coordinator_;
  PortPool& ports_;
  const TaskOptions options_;
  Reporter report_;
  std::map<std::string, Entry> tasks_;
  std::set<std::string> assigned_;
  std::map<uint64_t, OutputSender> senders_;
  uint64_t next_sender_ = 0;
  OutputHolds holds_;
  Timer prune_timer_;
  std::unique_ptr<SpareExecutor> spare_;
  // If this fails, so does the next launch, which says why.
  Timer spare_timer_{loop_, [this] { ReadySpare().IgnoreError(); }};
};

}  // namespace coord::agent
