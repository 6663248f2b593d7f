#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "agent/discovery/protocol.h"
#include "common/os/fd.h"
#include "coord/v1/hardware.pb.h"

namespace coord::discovery {

using Clock = std::chrono::steady_clock;

// Waits until one of two descriptors is readable, or until `deadline`. Either may be -1.
// Gives the readable one, preferring `first`; else -1.
int AwaitEither(int first, int second, Clock::time_point deadline);

// A coord-discover process. It dies with this object, and with the thread that started it.
class WorkerProcess {
 public:
  // Every wait ends early once `stop` is readable.
  WorkerProcess(std::vector<std::string> arguments, std::vector<std::string> environment,
                int stop = -1);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { Kill(); }

  void Send(Request request, std::string bytes, std::chrono::milliseconds patience);

  // The reply. If the worker hung or crashed instead, it is no longer running().
  absl::StatusOr<v1::Topology> Receive();

  // Receive would not wait.
  bool Settled() const;

  bool running() const { return pid_ > 0; }

  // It has exited, and so has every tool that it ran. One that is stuck in the kernel outlives
  // even SIGKILL.
  bool Gone() const;

  void Kill();

 private:
  absl::Status Obituary();

  pid_t pid_ = 0;
  Fd socket_;
  int stop_;
  absl::Status start_;
  std::chrono::milliseconds patience_{};
  Clock::time_point deadline_;
};

}  // namespace coord::discovery
