#include "common/loop/event_loop.h"

#include <event2/event.h>
#include <event2/thread.h>

#include <csignal>
#include <utility>

namespace coord {
namespace {

event_base* NewBase() {
  evthread_use_pthreads();
  return event_base_new();
}

}  // namespace

LoopEvent::LoopEvent(EventLoop& loop, int source, short kind, Callback callback)
    : callback_(std::make_shared<Callback>(std::move(callback))) {
  const auto run = [](int, short, void* self) {
    const std::shared_ptr<Callback> kept_alive = static_cast<LoopEvent*>(self)->callback_;
    (*kept_alive)();
  };
  event_ = event_new(loop.base_.get(), source, kind, run, this);
}

LoopEvent::~LoopEvent() { event_free(event_); }

Timer::Timer(EventLoop& loop, Callback callback) : LoopEvent(loop, -1, 0, std::move(callback)) {}

void Timer::Start(absl::Duration delay) {
  const timeval interval = absl::ToTimeval(std::max(delay, absl::ZeroDuration()));
  event_add(handle(), &interval);
}

void Timer::Cancel() { event_del(handle()); }

bool Timer::pending() const { return event_pending(handle(), EV_TIMEOUT, nullptr) != 0; }

ReadWatch::ReadWatch(EventLoop& loop, int fd, Callback callback)
    : LoopEvent(loop, fd, EV_READ | EV_PERSIST, std::move(callback)) {
  SetEnabled(true);
}

void ReadWatch::SetEnabled(bool enabled) {
  enabled ? event_add(handle(), nullptr) : event_del(handle());
}

WriteWatch::WriteWatch(EventLoop& loop, int fd, Callback callback)
    : LoopEvent(loop, fd, EV_WRITE, std::move(callback)) {}

void WriteWatch::Start() { event_add(handle(), nullptr); }

SignalWatch::SignalWatch(EventLoop& loop, int signal, Callback callback)
    : LoopEvent(loop, signal, EV_SIGNAL | EV_PERSIST, std::move(callback)) {
  event_add(handle(), nullptr);
}

EventLoop::EventLoop()
    : base_(NewBase(), event_base_free), wake_(*this, -1, 0, [this] { RunPosted(); }) {
  // A closed pipe or socket is then an error for whoever writes to it.
  std::signal(SIGPIPE, SIG_IGN);
}

EventLoop::~EventLoop() = default;

void EventLoop::RunUntil(const std::function<bool()>& done) {
  while (!done()) event_base_loop(base_.get(), EVLOOP_ONCE | EVLOOP_NO_EXIT_ON_EMPTY);
}

void EventLoop::RunFor(absl::Duration limit, const std::function<bool()>& done) {
  bool due = false;
  Timer timer(*this, [&] { due = true; });
  timer.Start(limit);
  RunUntil([&] { return due || done(); });
}

void EventLoop::RunUntilTerminated(const std::function<bool()>& done) {
  bool terminated = false;
  const SignalWatch interrupt(*this, SIGINT, [&] { terminated = true; });
  const SignalWatch terminate(*this, SIGTERM, [&] { terminated = true; });
  RunUntil([&] { return terminated || done(); });
}

void EventLoop::Post(Callback callback) {
  const std::lock_guard lock(mutex_);
  posted_.push_back(std::move(callback));
  // As a timer that is due, and not by event_active: the loop then looks at its descriptors and
  // signals between batches, however busy the posters are.
  constexpr timeval kNow{};
  if (posted_.size() == 1) event_add(wake_.event_, &kNow);
}

void EventLoop::RunPosted() {
  std::vector<Callback> batch;
  {
    const std::lock_guard lock(mutex_);
    batch.swap(posted_);
  }
  for (Callback& callback : batch) std::exchange(callback, nullptr)();
}

}  // namespace coord
