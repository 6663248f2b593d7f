#include "agent/spool/fence_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "common/os/file.h"

namespace coord::spool {
namespace {

constexpr char kFenceSocket[] = "/fences";

// `join` is bind or connect.
absl::StatusOr<Fd> OpenSocket(const std::string& task_directory,
                              int (*join)(int, const sockaddr*, socklen_t)) {
  // By descriptor, because a socket's path may be only 107 bytes long.
  ASSIGN_OR_RETURN(const Fd directory, OpenFile(task_directory, O_PATH));
  sockaddr_un address{.sun_family = AF_UNIX};
  absl::StrCat("/proc/self/fd/", directory.get(), kFenceSocket)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid() || join(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return ErrnoError(absl::StrCat("cannot open ", task_directory, kFenceSocket));
  }
  return fd;
}

}  // namespace

absl::StatusOr<Fd> ListenForFences(const std::string& task_directory) {
  ASSIGN_OR_RETURN(Fd fd, OpenSocket(task_directory, bind));
  if (listen(fd.get(), SOMAXCONN) != 0) return ErrnoError("cannot listen for the agent");
  return fd;
}

absl::StatusOr<Fd> ConnectForFences(const std::string& task_directory) {
  return OpenSocket(task_directory, connect);
}

}  // namespace coord::spool
