#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "common/rpc/cluster_methods.h"
#include "coordinator/contracts/task_builder.h"
#include "coordinator/job/job_machine.h"
#include "coordinator/placement/node_view.h"
#include "coordinator/service/fleet.h"
#include "coordinator/store/store.h"

namespace coord {

// The active jobs. It feeds events to their state machines, and carries out what those decide.
class JobTable {
 public:
  using LaunchStream = rpc::Stream<v1::LaunchRequest, v1::LaunchResponse>;
  // Called when a job's state changes (node_index -1), or one of its tasks' status.
  using Observer = std::function<void(const v1::Job&, int node_index)>;

  // `tether` is empty on a cluster. Otherwise other tables share the store, and their jobs' cards
  // are respected.
  JobTable(EventLoop& loop, Store& store, Fleet& fleet, std::string tether, Observer observer);

  // Takes up the jobs that were active when the last coordinator stopped.
  absl::Status Resume();

  void Launch(const std::string& user, v1::LaunchRequest request, LaunchStream stream);
  absl::StatusOr<v1::Job> Stop(const std::string& user, const v1::StopRequest& request);

  // An active job stays where it is until the observer has been told of its end.
  const v1::Job* FindActive(uint64_t id) const;
  absl::StatusOr<v1::Job> Find(uint64_t id);
  std::shared_ptr<const v1::LaunchRequest> FindRequest(uint64_t id) const;

  // The nodes in natural order, with who holds their cards.
  absl::StatusOr<std::vector<NodeView>> ViewCluster();

  void OnNodeConnected(Fleet::Member& member);
  void OnNodeLost(Fleet::Member& member);
  void OnTaskStatus(Fleet::Member& member, v1::TaskStatus status);
  void OnRoomChanged();

 private:
  struct ActiveJob {
    JobMachine machine;
    std::optional<TaskBuilder> builder;  // Empty if the request could not be read back.
    std::unique_ptr<Timer> timer;
  };
  struct WaitingLaunch {
    std::string user;
    std::shared_ptr<const v1::LaunchRequest> request;
    LaunchStream stream;
  };

  // Returns false if the launch should be tried again when there is more room.
  bool TryLaunch(WaitingLaunch& launch);
  // Returns false, and asks for more, if a node has too few ports reserved.
  bool AssignPorts(v1::Job& job);
  ActiveJob& Activate(v1::Job job, std::optional<TaskBuilder> builder);
  // Applies `event` to a job's machine, and acts on what has changed. The job may be gone after.
  absl::Status Apply(uint64_t id, const std::function<void(JobMachine&)>& event);
  void SendOrder(const ActiveJob& active, int node_index);
  void Retire(const v1::Job& job);

  EventLoop& loop_;
  Store& store_;
  Fleet& fleet_;
  const std::string tether_;
  Observer observer_;
  std::map<uint64_t, ActiveJob> active_;
  std::list<WaitingLaunch> waiting_;
  Timer retry_timer_;
};

}  // namespace coord
