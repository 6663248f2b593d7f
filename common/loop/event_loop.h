// Each of coord's programs keeps its state on one thread, which runs an EventLoop. Callbacks run
// there one at a time, so they need no locks and must not block. A callback may destroy the Timer
// or watch that called it.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/time/time.h"

struct event;
struct event_base;

namespace coord {

using Callback = std::function<void()>;

class EventLoop;

// A callback that is registered with a loop for as long as this exists.
class LoopEvent {
 public:
  LoopEvent(const LoopEvent&) = delete;
  LoopEvent& operator=(const LoopEvent&) = delete;
  ~LoopEvent();

 protected:
  LoopEvent(EventLoop& loop, int source, short kind, Callback callback);
  event* handle() const { return event_; }

 private:
  friend class EventLoop;
  std::shared_ptr<Callback> callback_;
  event* event_;
};

// Runs on monotonic time.
class Timer : public LoopEvent {
 public:
  Timer(EventLoop& loop, Callback callback);
  // Fires once, after `delay`. Replaces an earlier Start.
  void Start(absl::Duration delay);
  void Cancel();
  bool pending() const;
};

// Calls back while `fd` is readable or at its end.
class ReadWatch : public LoopEvent {
 public:
  ReadWatch(EventLoop& loop, int fd, Callback callback);
  void SetEnabled(bool enabled);
};

class WriteWatch : public LoopEvent {
 public:
  WriteWatch(EventLoop& loop, int fd, Callback callback);
  // Calls back once, when `fd` has room.
  void Start();
};

class SignalWatch : public LoopEvent {
 public:
  SignalWatch(EventLoop& loop, int signal, Callback callback);
};

class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // Runs callbacks until `done` holds. Not from within a callback.
  void RunUntil(const std::function<bool()>& done);

  // The same, but for no longer than `limit`.
  void RunFor(absl::Duration limit, const std::function<bool()>& done);

  // The same, or until SIGINT or SIGTERM.
  void RunUntilTerminated(const std::function<bool()>& done);

  // Runs `callback` soon, in the order of posting. The only method for other threads.
  void Post(Callback callback);

  // For the other parts of libevent, such as its HTTP server.
  event_base* base() const { return base_.get(); }

 private:
  friend class LoopEvent;
  void RunPosted();

  std::unique_ptr<event_base, void (*)(event_base*)> base_;
  LoopEvent wake_;
  std::mutex mutex_;
  std::vector<Callback> posted_;
};

}  // namespace coord
