#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <string>

#include "common/os/fd.h"
#include "common/os/process.h"

namespace coord {

// Ends the wait of `systemctl start`, as sd_notify(3) describes. Without systemd, it does nothing.
inline void NotifyReady() {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string path = GetEnv("NOTIFY_SOCKET");
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  constexpr absl::string_view kReady = "READY=1";
  sendto(sender.get(), kReady.data(), kReady.size(), 0, reinterpret_cast<sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + path.size());
}

}  // namespace coord
