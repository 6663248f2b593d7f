#pragma once

#include <deque>
#include <optional>
#include <string>

#include "agent/pmi/job.h"
#include "common/loop/event_loop.h"
#include "common/rpc/fence_methods.h"

namespace coord::pmi {

// Takes this node through the job's fences, one at a time, over whichever agent is connected. While
// none is, they wait.
class FenceClient {
 public:
  FenceClient(EventLoop& loop, int listener, std::function<void(absl::string_view)> failed);

  void Enter(absl::string_view protocol, std::string part, Job::FenceDone done);

 private:
  struct Fence {
    uint64_t number;
    std::string protocol;
    std::string part;
    Job::FenceDone done;
  };

  void Accept(int listener);
  void Send(const Fence& fence, bool passed);
  void OnPiece(const v1::FencePiece& piece);

  EventLoop& loop_;
  std::function<void(absl::string_view)> failed_;
  ReadWatch watch_;
  rpc::FenceStream agent_;
  uint64_t next_number_ = 0;
  std::optional<Fence> passed_;  // The latest. Other nodes may still be in it.
  std::deque<Fence> pending_;
  std::string result_;  // Of the first of those, as much as has come.
};

}  // namespace coord::pmi
