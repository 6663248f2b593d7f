#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace coord::rpc {

// One end of a call, as messages of bytes. This class queues and paces them; a transport supplies
// the four operations below it. Use it through Stream, and only on the loop's thread.
class Call : public std::enable_shared_from_this<Call> {
 public:
  // None of these is ever called from within one of Call's public methods, but for Abort.
  struct Listener {
    std::function<void(const std::string&)> message;
    std::function<void(const absl::Status&)> closed;
    std::function<void()> drained;  // All that was sent has left the queue.
    std::function<void(const std::string& peer_address)> connected;  // Clients only.
    std::function<void()> half_closed;  // Servers only: the client will send no more.
  };

  virtual ~Call() = default;

  void Listen(Listener listener);
  void Send(std::string message);
  // Servers only: ends the call once the queue is empty.
  void Finish(absl::Status status);
  // Servers only: ends the call over its handler's head, and tells the listener that it has closed.
  void Abort(const absl::Status& status);
  // Holds `anything` until the call has closed.
  void Keep(std::shared_ptr<void> anything) { kept_ = std::move(anything); }
  // Drops the listener, and cancels the call unless it is finishing.
  void Abandon();
  // While it is off, the other side's messages pile up there.
  void SetReading(bool reading);
  // The bytes that are queued or being written.
  size_t backlog() const { return backlog_; }

 protected:
  // At most one read and one write are under way at a time, and none before Opened.
  virtual void StartRead() = 0;
  virtual void StartWrite(std::string message) = 0;
  virtual void StartFinish(const absl::Status& status) = 0;
  virtual void Cancel() = 0;

  void Opened(const std::string& peer_address);
  void Received(const std::string& message);
  void HalfClosed();
  void Written();
  void Closed(const absl::Status& status);

 private:
  void Advance();

  std::shared_ptr<const Listener> listener_;
  std::shared_ptr<void> kept_;
  std::deque<std::string> queue_;
  std::optional<absl::Status> final_status_;
  size_t backlog_ = 0;
  size_t bytes_being_written_ = 0;
  bool open_ = false;
  bool wants_messages_ = true;
  bool reading_ = false;
  bool writing_ = false;
  bool over_ = false;
};

// A client's way to a server.
class Channel {
 public:
  virtual ~Channel() = default;
  virtual std::shared_ptr<Call> Open(const std::string& method) = 0;
};

}  // namespace coord::rpc
