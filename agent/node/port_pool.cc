#include "agent/node/port_pool.h"

#include <netinet/in.h>
#include <sys/socket.h>

namespace coord::agent {
namespace {

struct Reservation {
  Fd socket;
  uint32_t port;
};

// Port 0 means any.
absl::StatusOr<Reservation> Reserve(uint32_t port) {
  // Both families keep the port at the same offset, and spell "any address" as zeros.
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  Fd fd(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd.valid()) {
    address.sin6_family = AF_INET;
    fd = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  }
  const int off = 0;
  const int on = 1;
  setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  socklen_t size = sizeof address;
  // SO_REUSEADDR comes after the bind, which therefore shares with no one.
  if (bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return ErrnoError(absl::StrCat("cannot reserve port ", port));
  }
  return Reservation{std::move(fd), ntohs(address.sin6_port)};
}

}  // namespace

void PortPool::Refill() {
  while (sockets_.size() < size_) {
    absl::StatusOr<Reservation> reservation = Reserve(0);
    if (!reservation.ok()) break;
    unoffered_.push_back(reservation->port);
    sockets_[reservation->port] = std::move(reservation->socket);
  }
}

void PortPool::Renew() {
  const std::map<uint32_t, Fd> held_meanwhile = std::exchange(sockets_, {});
  unoffered_.clear();
  Refill();
}

absl::StatusOr<Fd> PortPool::Take(uint32_t port) {
  if (auto pooled = sockets_.extract(port)) return std::move(pooled.mapped());
  ASSIGN_OR_RETURN(Reservation reservation, Reserve(port));
  return std::move(reservation.socket);
}

}  // namespace coord::agent
