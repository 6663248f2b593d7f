// The spool holds a directory for each task, named after its run. It is all that an agent and an
// executor share, which is why either can carry on without the other.
#pragma once

namespace coord::spool {

// Within a task's directory, beside the ranks' output (output_log.h):
inline constexpr char kStatusFile[] = "/status";  // See status_journal.h.
// Its name until the executor has begun. Before that, a task can still be started afresh.
inline constexpr char kUnusedStatusFile[] = "/status.unused";
inline constexpr char kExecutorLog[] = "/executor.log";
// Two FIFOs of single-byte messages. Unlike a process id, a FIFO cannot come to mean another
// process, and its other end closes exactly when the executor is gone.
inline constexpr char kOrderFifo[] = "/orders";
inline constexpr char kEventFifo[] = "/events";

enum class Order : char {
  kStop = 'S',
  kStopAfterFailure = 'F',
  kKill = 'K',
  kPauseOutput = 'P',
  kResumeOutput = 'R'
};

// An event only says "look again", so one that is lost to a full FIFO does no harm.
inline constexpr char kEvent = '!';

// The descriptors that an executor starts with.
enum ExecutorFd {
  // A socket that brings the task, as descriptors: an ExecutorInput, which may hold secrets and so
  // lives in memory only; the upload, if there is one; and the reserved ports.
  kTaskFd = 0,
  kOrderFd = 3,  // At its end when a tethered agent has died.
  kEventFd = 4,
  kDirectoryFd = 5,  // Its directory gets the run's name only when the task comes.
};

}  // namespace coord::spool
