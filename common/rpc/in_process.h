#pragma once

#include "common/loop/event_loop.h"
#include "common/rpc/router.h"

namespace coord::rpc {

// Reaches a Router in the same process, as `caller`. No socket is opened.
class InProcessChannel : public Channel {
 public:
  InProcessChannel(EventLoop& loop, const Router& router, Identity caller)
      : loop_(loop), router_(router), caller_(std::move(caller)) {}

  std::shared_ptr<Call> Open(const std::string& method) override;

 private:
  EventLoop& loop_;
  const Router& router_;
  Identity caller_;
};

}  // namespace coord::rpc
