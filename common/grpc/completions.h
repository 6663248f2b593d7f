// This uses gRPC's generic asynchronous API. Generic, so that one piece of code serves every
// method; asynchronous, because in gRPC 1.51 the threads behind the callback API sleep for 100 ms
// after each idle second, and a launch would wait for them.
#pragma once

#include <grpcpp/completion_queue.h>

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "common/loop/event_loop.h"

namespace coord::rpc {

// Debian's gRPC searches a queue's unfinished operations whenever one ends, so a large cluster's
// calls are spread over several. Each has a thread, and waking that costs more than a short search.
inline constexpr size_t kCallsPerQueue = 12'000;

// What to do when an operation completes.
struct Tag {
  std::function<void(bool ok)> handler;
  Tag* unless_failed = nullptr;  // Another tag, which gRPC never returns if this operation fails.
};

// A completion queue whose results are handled on the loop's thread.
class Completions : public std::enable_shared_from_this<Completions> {
 public:
  // The first initialises gRPC.
  static std::shared_ptr<Completions> Start(EventLoop& loop);

  void Poll(std::unique_ptr<grpc::CompletionQueue> queue);
  // Every call must have been cancelled. No handler runs afterwards, and no operation may start.
  void Close();

  bool open() const { return open_; }
  grpc::CompletionQueue* queue() const { return queue_.get(); }

  std::atomic<size_t> calls = 0;  // That use the queue.

 private:
  explicit Completions(EventLoop& loop) : loop_(loop) {}

  EventLoop& loop_;
  std::unique_ptr<grpc::CompletionQueue> queue_;
  std::thread thread_;
  bool open_ = true;
};

// Polls a queue of its own for as long as it exists.
struct Poller {
  explicit Poller(EventLoop& loop) : completions(Completions::Start(loop)) {
    completions->Poll(std::make_unique<grpc::CompletionQueue>());
  }
  Poller(const Poller&) = delete;
  ~Poller() { completions->Close(); }

  const std::shared_ptr<Completions> completions;
};

}  // namespace coord::rpc
