#include "coordinator/fleet/intake.h"

#include <utility>

namespace coord {
namespace {

// Sources that fill the window and send nothing for this long are idle, and make way for others.
constexpr absl::Duration kPatience = absl::Milliseconds(10);

}  // namespace

Intake::Turn::~Turn() {
  if (in_queue_) intake_.queue_.erase(*in_queue_);
  LeaveWindow();
  intake_.Serve();
}

void Intake::Turn::Await(size_t bytes) {
  LeaveWindow();
  bytes_ = bytes;
  if (!in_queue_) in_queue_ = intake_.queue_.insert(intake_.queue_.end(), this);
  intake_.Serve();
}

void Intake::Turn::LeaveWindow() {
  if (std::exchange(in_window_, std::nullopt) != intake_.window_) return;
  intake_.bytes_asked_for_ -= bytes_;
  intake_.patience_.Cancel();  // The window is moving.
}

Intake::Intake(EventLoop& loop)
    : patience_(loop, [this] {
        ++window_;
        bytes_asked_for_ = 0;
        Serve();
      }) {}

void Intake::SetOpen(bool open) {
  open_ = open;
  Serve();
}

void Intake::Serve() {
  while (open_ && !queue_.empty() && bytes_asked_for_ < kWindowBytes) {
    Turn& turn = *queue_.front();
    queue_.pop_front();
    turn.in_queue_.reset();
    turn.in_window_ = window_;
    bytes_asked_for_ += turn.bytes_;
    turn.read_();
  }
  if (!open_ || queue_.empty()) return patience_.Cancel();
  if (!patience_.pending()) patience_.Start(kPatience);
}

}  // namespace coord
