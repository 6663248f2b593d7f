#include "coordinator/fleet/pacer.h"

namespace coord {
namespace {

// Receivers that fill the window and take nothing for this long no longer hold up the others.
constexpr absl::Duration kPatience = absl::Milliseconds(250);

}  // namespace

Pacer::Pacer(EventLoop& loop, Send send)
    : send_(std::move(send)),
      next_turn_(loop,
                 [this] {
                   sends_this_turn_ = 0;
                   Serve();
                 }),
      patience_(loop, [this] {
        on_its_way_.clear();
        bytes_on_their_way_ = 0;
        Serve();
      }) {}

void Pacer::Add(uint64_t receiver) {
  if (queued_.insert(receiver).second) queue_.push_back(receiver);
  Serve();
}

void Pacer::OnDrained(uint64_t receiver) {
  const auto drained = on_its_way_.extract(receiver);
  if (!drained) return;
  bytes_on_their_way_ -= drained.mapped();
  patience_.Cancel();
  Serve();
}

void Pacer::Serve() {
  while (!queue_.empty() && sends_this_turn_ < kSendsPerTurn) {
    if (bytes_on_their_way_ >= kWindowBytes) {
      if (!patience_.pending()) patience_.Start(kPatience);
      return;
    }
    if (sends_this_turn_++ == 0) next_turn_.Start(absl::ZeroDuration());
    const uint64_t receiver = queue_.front();
    queue_.pop_front();
    queued_.erase(receiver);
    const size_t bytes = send_(receiver);
    on_its_way_[receiver] += bytes;
    bytes_on_their_way_ += bytes;
  }
}

}  // namespace coord
