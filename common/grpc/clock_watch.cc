#include "common/grpc/clock_watch.h"

#include <grpc/grpc.h>

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"

// gRPC 1.51's timer thread sleeps until a time on the wall clock. If that is set back by an hour,
// nothing reconnects for an hour. No public call wakes it, and releases that lack this one do not
// need it.
void grpc_kick_poller() __attribute__((weak));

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
  // Every time, since a clock that has jumped there and back again looks as it did.
  if (grpc_kick_poller != nullptr && grpc_is_initialized() != 0) grpc_kick_poller();
  const absl::Duration before = std::exchange(lead_, Lead());
  const absl::Duration size = absl::AbsDuration(lead_ - before);
  if (size < kInterval) return;
  say_(absl::StrCat("the wall clock has jumped ", lead_ > before ? "forward" : "back", " by ",
                    absl::FormatDuration(absl::Trunc(size + absl::Seconds(0.5), absl::Seconds(1))),
                    "; jobs and their timeouts are not affected"));
}

}  // namespace coord
