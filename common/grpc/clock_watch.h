#pragma once

#include <functional>
#include <string>

#include "common/loop/event_loop.h"

namespace coord {

// Notices when the wall clock has jumped, says so, and keeps gRPC going. None of our own timeouts
// depends on that clock.
class ClockWatch {
 public:
  ClockWatch(EventLoop& loop, std::function<void(const std::string&)> say);

 private:
  void Look();

  const std::function<void(const std::string&)> say_;
  absl::Duration lead_;  // Of the wall clock over the monotonic one.
  Timer timer_;
};

}  // namespace coord
