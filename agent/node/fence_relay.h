#pragma once

#include <string>

#include "common/loop/event_loop.h"
#include "common/rpc/fence_methods.h"

namespace coord::agent {

// Carries a task's fences between its coord-pmi, if it has one, and the coordinator. It keeps no
// state: when either connection breaks it makes both anew, and coord-pmi repeats itself.
class FenceRelay {
 public:
  FenceRelay(EventLoop& loop, rpc::Channel& coordinator, const std::string& spool,
             std::string run_id);

  // There is news of the task. A coord-pmi listens by the time that its task has started.
  void Wake(bool task_started);

 private:
  void Connect();
  void Forward(rpc::FenceStream& from, rpc::FenceStream& to);

  EventLoop& loop_;
  rpc::Channel& coordinator_;
  const std::string run_id_;
  const std::string directory_;
  bool looking_ = true;  // For a socket that may yet appear.
  rpc::FenceStream local_;
  rpc::FenceStream remote_;
  Timer retry_timer_{loop_, [this] { Connect(); }};
};

}  // namespace coord::agent
