#pragma once

#include <memory>
#include <string>
#include <thread>

#include "common/loop/event_loop.h"
#include "common/status/status.h"

namespace coord::cli {

// Writes on a thread of its own, in order, so that a slow reader never keeps the loop from acting
// on Ctrl-C. The loop is woken as the queue shrinks.
class BackgroundWriter {
 public:
  explicit BackgroundWriter(EventLoop& loop);
  // Does not wait for a reader that is stuck.
  ~BackgroundWriter();

  void Write(int fd, std::string bytes);
  size_t queued_bytes() const;
  // The first failure of standard output or error, after which nothing is written. The failure of
  // another file is only reported.
  absl::Status status() const;

 private:
  struct Shared;
  static void Work(const std::shared_ptr<Shared>& shared);

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace coord::cli
