#include "common/rpc/call.h"

#include <utility>

namespace coord::rpc {

void Call::Listen(Listener listener) {
  listener_ = std::make_shared<const Listener>(std::move(listener));
  Advance();
}

void Call::Send(std::string message) {
  if (over_ || final_status_) return;
  backlog_ += message.size();
  queue_.push_back(std::move(message));
  Advance();
}

void Call::Finish(absl::Status status) {
  listener_.reset();
  if (!final_status_) final_status_ = std::move(status);
  Advance();
}

void Call::Abort(const absl::Status& status) {
  if (over_ || final_status_) return;
  queue_.clear();
  const auto listener = listener_;
  Finish(status);
  if (listener && listener->closed) listener->closed(status);
}

void Call::Abandon() {
  listener_.reset();
  if (!final_status_ && !std::exchange(over_, true)) Cancel();
}

void Call::SetReading(bool reading) {
  wants_messages_ = reading;
  Advance();
}

void Call::Advance() {
  if (!open_ || over_) return;
  if (!writing_ && !queue_.empty()) {
    writing_ = true;
    bytes_being_written_ = queue_.front().size();
    StartWrite(std::move(queue_.front()));
    queue_.pop_front();
  } else if (!writing_ && final_status_) {
    over_ = true;
    StartFinish(*final_status_);
  }
  if (listener_ && wants_messages_ && !std::exchange(reading_, true)) StartRead();
}

// Each of these holds on to the listener, which its own callback may drop.

void Call::Opened(const std::string& peer_address) {
  open_ = true;
  if (const auto listener = listener_; listener && listener->connected) {
    listener->connected(peer_address);
  }
  Advance();
}

void Call::Received(const std::string& message) {
  if (const auto listener = listener_; listener && listener->message) listener->message(message);
  reading_ = false;
  Advance();
}

void Call::HalfClosed() {
  if (const auto listener = listener_; listener && listener->half_closed) listener->half_closed();
}

void Call::Written() {
  writing_ = false;
  backlog_ -= bytes_being_written_;
  Advance();
  if (const auto listener = listener_; !writing_ && listener && listener->drained) {
    listener->drained();
  }
}

void Call::Closed(const absl::Status& status) {
  over_ = true;
  queue_.clear();
  kept_.reset();
  if (const auto listener = std::exchange(listener_, nullptr); listener && listener->closed) {
    listener->closed(status);
  }
}

}  // namespace coord::rpc
