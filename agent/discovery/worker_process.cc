#include "agent/discovery/worker_process.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>
#include <thread>

#include "common/flags/version.h"
#include "common/os/process.h"
#include "common/os/unix_socket.h"
#include "common/text/display.h"

namespace coord::discovery {

using std::chrono::milliseconds;

int AwaitEither(int first, int second, Clock::time_point deadline) {
  pollfd watched[] = {{.fd = first, .events = POLLIN}, {.fd = second, .events = POLLIN}};
  do {
    const int64_t left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
    if (poll(watched, 2, std::clamp<int64_t>(left, 0, INT_MAX)) > 0) {
      return watched[0].revents != 0 ? first : second;
    }
  } while (Clock::now() < deadline);
  return -1;
}

WorkerProcess::WorkerProcess(std::vector<std::string> arguments,
                             std::vector<std::string> environment, int stop)
    : stop_(stop) {
  absl::StatusOr<std::pair<Fd, Fd>> ends = MakeSocketPair(SOCK_STREAM);
  start_ = ends.status();
  if (!start_.ok()) return;
  socket_ = std::move(ends->first);
  environment.insert(environment.begin(), absl::StrCat(kStarterVersionVariable, "=", kVersion));
  // Vendor libraries print to standard output, so the socket comes after it.
  const absl::StatusOr<pid_t> pid =
      Spawn({std::move(arguments), std::move(environment), {-1, -1, -1, ends->second.get()}});
  start_ = pid.status();
  pid_ = pid.value_or(0);
}

void WorkerProcess::Send(Request request, std::string bytes, milliseconds patience) {
  patience_ = patience;
  deadline_ = Clock::now() + patience;
  // If the worker is dead, Receive says how it died.
  WriteFrame(socket_.get(), {static_cast<uint8_t>(request), std::move(bytes)}).IgnoreError();
}

absl::StatusOr<v1::Topology> WorkerProcess::Receive() {
  RETURN_IF_ERROR(start_);
  const absl::StatusOr<Frame> reply = ReadFrame(socket_.get(), [this] {
    const int ready = AwaitEither(stop_, socket_.get(), deadline_);
    if (ready == socket_.get()) return absl::OkStatus();
    if (ready >= 0) return absl::CancelledError("discovery was stopped");
    return absl::DeadlineExceededError(absl::StrCat("the call hangs: no answer within ",
                                                    FormatElapsed(absl::FromChrono(patience_))));
  });
  if (absl::IsAborted(reply.status())) return Obituary();
  if (!reply.ok()) {
    Kill();
    return reply.status();
  }
  if (reply->tag != 0) return absl::Status(static_cast<absl::StatusCode>(reply->tag), reply->bytes);
  v1::Topology topology;
  if (!topology.ParseFromString(reply->bytes)) return absl::DataLossError("the reply is garbled");
  return topology;
}

bool WorkerProcess::Settled() const {
  return !running() || Clock::now() >= deadline_ || AwaitEither(socket_.get(), -1, {}) >= 0;
}

bool WorkerProcess::Gone() const {
  pollfd hangup{.fd = socket_.get()};
  return !socket_.valid() || poll(&hangup, 1, 0) > 0;
}

void WorkerProcess::Kill() {
  if (!running()) return;
  kill(-pid_, SIGKILL);
  std::thread([pid = std::exchange(pid_, 0)] {
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  }).detach();
}

absl::Status WorkerProcess::Obituary() {
  // A process closes its socket a moment before it can be waited for.
  siginfo_t end{};
  for (int tries = 0; tries < 200; ++tries) {
    if (waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || end.si_pid != 0) break;
    std::this_thread::sleep_for(milliseconds(1));
  }
  Kill();
  if (end.si_pid == 0) return absl::AbortedError("the call crashed");
  if (end.si_code == CLD_EXITED) {
    return absl::AbortedError(absl::StrCat("coord-discover exited with status ", end.si_status));
  }
  return absl::AbortedError(absl::StrCat("the call crashed: ", strsignal(end.si_status)));
}

}  // namespace coord::discovery
