#include "common/os/unix_socket.h"

#include <fcntl.h>
#include <sys/un.h>

#include <cstddef>
#include <cstring>

namespace coord {
namespace {

constexpr size_t kDescriptorsPerPacket = 253;  // The kernel's SCM_MAX_FD.

Fd OpenSocket(const std::string& path, int type, BindOrConnect action) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size =
      offsetof(sockaddr_un, sun_path) + path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd.valid() && action(fd.get(), reinterpret_cast<sockaddr*>(&address), size) != 0) fd.Close();
  return fd;
}

// One byte, with room for descriptors beside it.
struct Packet {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(kDescriptorsPerPacket * sizeof(int))] = {};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace

Fd SocketIn(const std::string& directory, absl::string_view name, int type, BindOrConnect action) {
  // Through /proc, because a socket's path may be only 107 bytes long.
  const Fd parent(open(directory.c_str(), O_PATH | O_CLOEXEC));
  if (!parent.valid()) return {};
  return OpenSocket(absl::StrCat("/proc/self/fd/", parent.get(), "/", name), type, action);
}

Fd AbstractSocket(absl::string_view name, int type, BindOrConnect action) {
  return OpenSocket(absl::StrCat(absl::string_view("", 1), name), type, action);
}

absl::StatusOr<std::pair<Fd, Fd>> MakeSocketPair(int type) {
  int ends[2];
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) {
    return ErrnoError("cannot create a socket");
  }
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

absl::Status SendDescriptors(int socket, absl::Span<const int> descriptors) {
  while (!descriptors.empty()) {
    const absl::Span<const int> some = descriptors.subspan(0, kDescriptorsPerPacket);
    descriptors.remove_prefix(some.size());
    const size_t bytes = some.size() * sizeof(int);
    Packet packet;
    packet.header.msg_controllen = CMSG_SPACE(bytes);
    cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(bytes);
    std::memcpy(CMSG_DATA(rights), some.data(), bytes);
    if (sendmsg(socket, &packet.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
      return ErrnoError("cannot send descriptors");
  }
  // Closing would not do while a child that is being started holds a copy.
  shutdown(socket, SHUT_WR);
  return absl::OkStatus();
}

std::vector<Fd> ReceiveDescriptors(int socket) {
  std::vector<Fd> descriptors;
  while (true) {
    Packet packet;
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &packet.header, MSG_CMSG_CLOEXEC)) <= 0) break;
    const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    if (rights == nullptr) break;
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(rights) + at, sizeof descriptor);
      descriptors.emplace_back(descriptor);
    }
  }
  return descriptors;
}

}  // namespace coord
