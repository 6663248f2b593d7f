// What more than one program must agree on.
#pragma once

#include <cstddef>
#include <cstdint>

namespace coord {

// Goes up when programs from either side of a change could not work together.
inline constexpr uint32_t kProtocol = 2;

inline constexpr uint32_t kMaxRanksPerNode = 1024;
inline constexpr uint32_t kMaxRanks = 1'000'000;
inline constexpr size_t kMaxProgramBytes = size_t{2} << 20;  // Arguments and variables.
inline constexpr size_t kMaxUploadBytes = size_t{64} << 20;

// About how much output a node sends at once. The coordinator listens to all quiet nodes, and they
// may all begin to flood together, so a batch is full only if the one before reached the small
// size.
inline constexpr size_t kFullBatchBytes = size_t{256} << 10;
inline constexpr size_t kSmallBatchBytes = size_t{16} << 10;

// How long a rank that is probably failing already may take to finish by itself. Stopping it
// sooner would replace its own exit status, and its last words, with our signal.
inline constexpr int kUnwindSeconds = 5;

inline constexpr uint32_t kMostRestarts = 1000;

// Starts the run id of what the coordinator runs for its own ends. A job's starts with its id.
inline constexpr char kErrandPrefix[] = "errand-";

// The states of an Activity in which a process cannot run.
inline constexpr char kSuspended[] = "suspended";
inline constexpr char kUninterruptible[] = "blocked in the kernel";

inline constexpr char kTraceback[] = "Traceback (most recent call last)";

// Starts the name of each rank's error file, in its task's scratch directory.
inline constexpr char kErrorFilePrefix[] = "error-";

// What an MPI library is made to print when its job was launched without MPI. It may hold no colon
// or comma, which the libraries would take for separators.
inline constexpr char kMpiGuardText[] = "this MPI program needs coordctl launch --framework mpi";

// Exit statuses of a job, beside those of its ranks. They follow timeout(1) and the shell.
inline constexpr int kExitTimedOut = 124;
inline constexpr int kExitLauncherError = 125;
inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;

}  // namespace coord
