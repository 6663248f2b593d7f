#include "agent/tethered/way_back.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "common/net/address.h"
#include "common/os/fd.h"
#include "common/os/process.h"
#include "common/text/display.h"

namespace coord::agent {
namespace {

constexpr int kPatienceMs = 4'000;

std::string Origin() {
  const std::string ssh = GetEnv("SSH_CONNECTION");
  // A step inherits the SSH_CONNECTION of whoever submitted it, so Slurm's word comes first.
  const std::string slurm = GetEnv("SLURM_LAUNCH_NODE_IPADDR");
  return slurm.empty() ? ssh.substr(0, ssh.find(' ')) : slurm;
}

// The result is invalid, with errno set, if that fails at once.
Fd StartConnecting(const std::string& address, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  errno = EINVAL;
  if (getaddrinfo(address.c_str(), absl::StrCat(port).c_str(), &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> target(found, freeaddrinfo);
  Fd fd(socket(target->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd.valid() && connect(fd.get(), target->ai_addr, target->ai_addrlen) != 0 &&
      errno != EINPROGRESS) {
    fd.Close();
  }
  return fd;
}

// Tries them all at once. Gives "" if none answers, and adds the reasons to `failures`.
std::string FirstToAnswer(const std::vector<std::string>& addresses, uint16_t port,
                          std::vector<std::string>& failures) {
  std::vector<Fd> sockets;
  std::vector<pollfd> waits;
  std::vector<int> errors;
  for (const std::string& address : addresses) {
    const Fd& fd = sockets.emplace_back(StartConnecting(address, port));
    errors.push_back(fd.valid() ? ETIMEDOUT : errno);
    waits.push_back({.fd = fd.get(), .events = POLLOUT});
  }
  while (std::ranges::any_of(waits, [](const pollfd& wait) { return wait.fd >= 0; }) &&
         poll(waits.data(), waits.size(), kPatienceMs) > 0) {
    for (size_t i = 0; i < waits.size(); ++i) {
      if (waits[i].revents == 0) continue;
      socklen_t size = sizeof errors[i];
      getsockopt(std::exchange(waits[i].fd, -1), SOL_SOCKET, SO_ERROR, &errors[i], &size);
      if (errors[i] == 0) return addresses[i];
    }
  }
  for (size_t i = 0; i < addresses.size(); ++i)
    failures.push_back(absl::StrCat(addresses[i], ": ", std::strerror(errors[i])));
  return "";
}

}  // namespace

absl::StatusOr<std::string> FindWayBack(std::vector<std::string> addresses, uint16_t port) {
  const std::string origin = Origin();
  std::vector<std::string> failures;
  std::string found;
  if (std::erase(addresses, origin) > 0) found = FirstToAnswer({origin}, port, failures);
  std::erase_if(addresses, IsLoopback);
  if (found.empty()) found = FirstToAnswer(addresses, port, failures);
  if (!found.empty()) return found;
  if (failures.empty()) failures.emplace_back("it listens on loopback only");
  return absl::UnavailableError(absl::StrCat(
      "cannot connect back to coordctl on port ", port, " (", JoinSome(failures, "; ", 3),
      "); run coordctl where this host can reach it, or choose an open port with --listen"));
}

}  // namespace coord::agent
