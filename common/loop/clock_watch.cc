#include "common/loop/clock_watch.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"

namespace coord {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(5);

absl::Duration Lead() {
  return absl::FromChrono(std::chrono::system_clock::now().time_since_epoch() -
                          std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace

ClockWatch::ClockWatch(EventLoop& loop, std::function<void(const std::string&)> say)
    : say_(std::move(say)), lead_(Lead()), timer_(loop, [this] { Look(); }) {
  timer_.Start(kInterval);
}

void ClockWatch::Look() {
  timer_.Start(kInterval);
  const absl::Duration before = std::exchange(lead_, Lead());
  const absl::Duration size = absl::AbsDuration(lead_ - before);
  if (size < kInterval) return;
  say_(absl::StrCat(
      "the wall clock has jumped ", lead_ > before ? "forward" : "back", " by ",
      absl::FormatDuration(absl::Trunc(size + absl::Seconds(0.5), absl::Seconds(1))),
      "; jobs and their timeouts are not affected, but certificates and tokens expire by it"));
}

}  // namespace coord
