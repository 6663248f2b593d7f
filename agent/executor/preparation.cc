#include "agent/executor/preparation.h"

#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/parent.h"

namespace coord::executor {
namespace {

constexpr size_t kReadBytes = 64 * kKiB;
constexpr size_t kLargestResult = 256 * kMiB;

}  // namespace

absl::Status Preparation::Start(const Enclosure& enclosure, const JobUser& user,
                                const std::function<v1::PreparedEnvironment()>& work) {
  ASSIGN_OR_RETURN(result_, MemoryFile(""));
  ASSIGN_OR_RETURN(Pipe output, MakePipe());
  const pid_t executor = getpid();
  const pid_t child = enclosure.Fork();
  if (child == 0) {
    setsid();
    // A script may open /dev/stderr, which it can only if the pipe is the user's.
    [[maybe_unused]] const int ignored = fchown(output.write.get(), user.account().uid, -1);
    dup2(output.write.get(), STDERR_FILENO);
    v1::PreparedEnvironment prepared;
    user.TakeLimits();
    if (user.Become()) {
      // It holds the FIFOs whose end tells the agent of ours.
      SignalWhenOrphaned(executor, SIGKILL);
      prepared = work();
    } else {
      prepared.set_error(std::string(ErrnoError("cannot switch user").message()));
    }
    _exit(WriteAll(result_.get(), prepared.SerializeAsString()).ok() ? 0 : 1);
  }
  if (child < 0) return ErrnoError("cannot start a process");
  child_ = child;
  // This goes on after the child, for the sake of any daemon that a script leaves running.
  output_ = std::move(output.read);
  fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  output_watch_.emplace(loop_, output_.get(), [this] { ReadOutput(); });
  return absl::OkStatus();
}

bool Preparation::ReadOutput() {
  char buffer[kReadBytes];
  const ssize_t count = read(output_.get(), buffer, sizeof buffer);
  if (count == 0) output_watch_.reset();
  if (count > 0) tail_.Append(WallNanos(), absl::string_view(buffer, count));
  return count > 0;
}

absl::Status Preparation::Finish(int wait_status, v1::Task& task) {
  child_ = 0;
  const Fd result = std::move(result_);
  lseek(result.get(), 0, SEEK_SET);
  const absl::StatusOr<std::string> bytes = ReadAll(result.get(), kLargestResult);
  RETURN_IF_ERROR(WithContext(bytes.status(), "the ranks' variables"));
  v1::PreparedEnvironment prepared;
  const bool complete = wait_status == 0 && prepared.ParseFromString(*bytes);
  if (complete && !prepared.error().empty()) return absl::UnknownError(prepared.error());
  if (!complete || prepared.ranks_size() != task.ranks_size())
    return absl::UnknownError("the process that prepares the ranks' variables was killed");
  task.mutable_program()->mutable_variables()->MergeFrom(prepared.variables());
  for (int local = 0; local < task.ranks_size(); ++local)
    task.mutable_ranks(local)->mutable_variables()->MergeFrom(prepared.ranks(local).variables());
  return absl::OkStatus();
}

std::string Preparation::LastOutput() {
  // Enough for the largest pipe. A live writer could otherwise keep us here for ever.
  for (size_t reads = 0; reads <= kMiB / kReadBytes && ReadOutput();) ++reads;
  return tail_.LastWords(WallNanos()).text();
}

}  // namespace coord::executor
