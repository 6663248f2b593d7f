#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/rpc/cluster_methods.h"
#include "coordinator/supervision/supervisor.h"

namespace coord {

// Admits launches, and keeps a supervisor for each active job.
class JobTable {
 public:
  using LaunchStream = rpc::Stream<v1::LaunchRequest, v1::LaunchResponse>;

  JobTable(const Services& services, Supervisor::Observer observer)
      : services_(services), observer_(std::move(observer)) {}

  // Takes up the jobs that were active when the last coordinator stopped.
  absl::Status Resume();

  void Launch(const Identity& caller, v1::LaunchRequest request, LaunchStream stream);
  absl::StatusOr<v1::Job> Stop(const std::string& user, const v1::StopRequest& request);

  // Not a copy, if the job is active: use it at once. Callers get only what is Reported of it.
  absl::StatusOr<std::shared_ptr<const v1::Job>> Find(uint64_t id);

 private:
  struct WaitingLaunch {
    std::string user;
    std::shared_ptr<const v1::LaunchRequest> request;
    LaunchStream stream;
    std::unique_ptr<Room::Waiter> waiter;
  };

  struct Usage {
    size_t requests = 0;
    size_t bytes = 0;
  };

  // The result counts against `user` for as long as it is in memory.
  std::shared_ptr<const v1::LaunchRequest> Hold(const std::string& user, v1::LaunchRequest request);
  // Returns false if the launch should be tried again when there is more room.
  bool TryLaunch(WaitingLaunch& launch);
  Supervisor& Supervise(v1::Job job, std::shared_ptr<const v1::LaunchRequest> request);

  const Services& services_;
  const Supervisor::Observer observer_;
  std::map<std::string, std::shared_ptr<Usage>> usage_;
  std::map<uint64_t, Supervisor> active_;
  std::list<WaitingLaunch> waiting_;
};

}  // namespace coord
