#pragma once

#include <functional>
#include <string>

#include "common/loop/event_loop.h"

namespace coord {

// Says when the wall clock has jumped. No timeout depends on it, but times that are shown do.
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
