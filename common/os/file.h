#pragma once

#include <fcntl.h>

#include <cstddef>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/status/status.h"

namespace coord {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// open(2) with O_CLOEXEC. A file that this creates is private unless `mode` says otherwise.
absl::StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode = 0600);

// OutOfRange: there are more than `limit` bytes.
absl::StatusOr<std::string> ReadAll(int fd, size_t limit);
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit = 64 * kMiB);

// Waits for room if `fd` is non-blocking.
absl::Status WriteAll(int fd, absl::string_view bytes);

// For a file opened with O_APPEND that has one writer. A failure leaves no part of `bytes` behind.
absl::Status AppendWhole(int fd, absl::string_view bytes);

// A file without a name that lives in memory.
absl::StatusOr<Fd> MemoryFile(absl::string_view content);

// Replaces `path` with a private file. After a crash it holds the old content or the new.
absl::Status WriteFileDurably(const std::string& path, absl::string_view content);

// Creates `path` and its missing parents, all private.
absl::Status MakePrivateDirectory(const std::string& path);

// The names in a directory, in no order.
absl::StatusOr<std::vector<std::string>> ListDirectory(const std::string& path);

// Creates `directory` and holds it for as long as the result is open.
// FailedPrecondition: another process holds it.
absl::StatusOr<Fd> LockStateDirectory(const std::string& directory);

struct Pipe {
  Fd read;
  Fd write;
};
absl::StatusOr<Pipe> MakePipe();

}  // namespace coord
