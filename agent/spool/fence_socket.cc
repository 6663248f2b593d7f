#include "agent/spool/fence_socket.h"

#include "common/os/unix_socket.h"

namespace coord::spool {
namespace {

constexpr char kFenceSocket[] = "fences";

absl::StatusOr<Fd> OpenSocket(const std::string& task_directory, BindOrConnect action) {
  Fd fd = SocketIn(task_directory, kFenceSocket, SOCK_SEQPACKET, action);
  if (fd.valid()) return fd;
  return ErrnoError(absl::StrCat("cannot open ", task_directory, "/", kFenceSocket));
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
