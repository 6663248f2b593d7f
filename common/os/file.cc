#include "common/os/file.h"

#include <dirent.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdio>
#include <memory>

namespace coord {
namespace {

std::string ParentOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

absl::Status WriteAndRename(const std::string& draft, const std::string& path,
                            absl::string_view content) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(draft, O_WRONLY | O_CREAT | O_EXCL));
  RETURN_IF_ERROR(WithContext(WriteAll(file.get(), content), draft));
  ASSIGN_OR_RETURN(const Fd parent, OpenFile(ParentOf(path), O_RDONLY | O_DIRECTORY));
  if (fsync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0 ||
      fsync(parent.get()) != 0) {
    return ErrnoError(absl::StrCat("cannot save ", path));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.valid()) return ErrnoError(absl::StrCat("cannot open ", path));
  return fd;
}

absl::StatusOr<std::string> ReadAll(int fd, size_t limit) {
  std::string content;
  char block[32 * kKiB];
  while (content.size() <= limit) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));
    if (count < 0) return ErrnoError("cannot read");
    if (count == 0) return content;
    content.append(block, count);
  }
  return absl::OutOfRangeError(absl::StrCat("larger than the limit of ", limit, " bytes"));
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  absl::StatusOr<std::string> content = ReadAll(fd.get(), limit);
  if (!content.ok()) return WithContext(content.status(), path);
  return content;
}

absl::Status WriteAll(int fd, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{.fd = fd, .events = POLLOUT};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return ErrnoError("cannot write");
    }
  }
  return absl::OkStatus();
}

absl::Status AppendWhole(int fd, absl::string_view bytes) {
  const off_t size = lseek(fd, 0, SEEK_END);
  absl::Status status = WriteAll(fd, bytes);
  if (!status.ok() && ftruncate(fd, size) != 0) return ErrnoError("cannot undo a partial write");
  return status;
}

absl::StatusOr<Fd> MemoryFile(absl::string_view content) {
  Fd file(memfd_create("coord", MFD_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot create a file in memory");
  RETURN_IF_ERROR(WriteAll(file.get(), content));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

absl::Status WriteFileDurably(const std::string& path, absl::string_view content) {
  const std::string draft = path + ".new";
  unlink(draft.c_str());
  absl::Status status = WriteAndRename(draft, path, content);
  // It may hold secrets, and the last room on the disk.
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

absl::Status MakePrivateDirectory(const std::string& path) {
  const auto make = [&] { return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST; };
  if (make()) return absl::OkStatus();
  if (errno == ENOENT && ParentOf(path) != path) {
    RETURN_IF_ERROR(MakePrivateDirectory(ParentOf(path)));
    if (make()) return absl::OkStatus();
  }
  return ErrnoError(absl::StrCat("cannot create ", path));
}

absl::StatusOr<std::vector<std::string>> ListDirectory(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return ErrnoError(absl::StrCat("cannot list ", path));
  std::vector<std::string> names;
  while (const dirent* entry = readdir(directory.get())) {
    const absl::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

absl::StatusOr<Fd> LockStateDirectory(const std::string& directory) {
  RETURN_IF_ERROR(MakePrivateDirectory(directory));
  ASSIGN_OR_RETURN(Fd lock, OpenFile(directory + "/lock", O_RDWR | O_CREAT));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return ErrnoError(absl::StrCat("cannot lock ", directory));
  return absl::FailedPreconditionError(absl::StrCat(
      directory, " is in use by another process; stop that one, or choose another --state-dir"));
}

absl::StatusOr<Pipe> MakePipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError("cannot create a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

}  // namespace coord
