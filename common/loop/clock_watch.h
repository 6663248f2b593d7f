#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/loop/event_loop.h"

namespace coord {

// Says when the wall clock has jumped. No timeout depends on it, but times that are shown do.
class ClockWatch {
 public:
  ClockWatch(EventLoop& loop, std::function<void(const std::string&)> say)
      : say_(std::move(say)), timer_(loop, [this] { Look(); }) {
    timer_.Start(kInterval);
  }

 private:
  static constexpr absl::Duration kInterval = absl::Seconds(5);

  static absl::Duration Lead() {
    return absl::FromChrono(std::chrono::system_clock::now().time_since_epoch() -
                            std::chrono::steady_clock::now().time_since_epoch());
  }

  void Look() {
    timer_.Start(kInterval);
    const absl::Duration before = std::exchange(lead_, Lead());
    const absl::Duration size = absl::AbsDuration(lead_ - before);
    if (size < kInterval) return;
    say_(absl::StrCat("the wall clock has jumped ", lead_ > before ? "forward" : "back", " by ",
                      absl::FormatDuration(absl::Trunc(size + absl::Seconds(0.5), absl::Seconds(1))),
                      "; jobs and their timeouts are not affected"));
  }

  const std::function<void(const std::string&)> say_;
  absl::Duration lead_ = Lead();
  Timer timer_;
};

}  // namespace coord
