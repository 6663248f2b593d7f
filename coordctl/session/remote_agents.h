#pragma once

#include <deque>
#include <memory>

#include "common/grpc/transport.h"
#include "coordctl/session/remote_hosts.h"
#include "coordctl/session/starter.h"
#include "coordinator/service/coordinator.h"

namespace coord::cli {

// Agents on other hosts for a coordinator in this process. They trust a CA that exists only in
// memory, and they have left by the time that this is destroyed.
class RemoteAgents {
 public:
  RemoteAgents(EventLoop& loop, Coordinator& coordinator, RemoteHosts hosts);
  // Runs the loop.
  ~RemoteAgents();

  // Returns when all are ready, or says which hosts failed and why.
  absl::Status Start(bool whole_topology);

 private:
  // Returns early after SIGINT or SIGTERM, which it leaves in `signal_`.
  absl::Status StartUnlessInterrupted(bool whole_topology);
  absl::Status Invite(bool whole_topology);
  absl::Status AwaitAgents();
  absl::Status Failure();
  void HangUp();
  bool through_ssh() const { return hosts_.via == RemoteHosts::Via::kSsh; }
  bool HasConnected(const std::string& name);

  EventLoop& loop_;
  Coordinator& coordinator_;
  const RemoteHosts hosts_;
  std::unique_ptr<rpc::Server> server_;
  std::deque<Starter> starters_;  // An ssh for each host, or one srun.
  SignalWatch child_exited_;
  int signal_ = 0;
};

}  // namespace coord::cli
