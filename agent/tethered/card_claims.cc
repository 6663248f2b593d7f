#include "agent/tethered/card_claims.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

namespace coord::agent {
namespace {

// Applies bind or connect to a new socket. If that fails, the result is invalid and errno is set.
Fd Attach(const std::string& card, int (*action)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length =
      absl::StrCat("coord-card-", card).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const size_t size = offsetof(sockaddr_un, sun_path) + 1 + length;
  if (action(fd.get(), reinterpret_cast<sockaddr*>(&address), size) != 0) fd.Close();
  return fd;
}

}  // namespace

bool CardClaims::HeldByAnother(const std::string& card) const {
  return !held_.contains(card) && Attach(card, connect).valid();
}

absl::Status CardClaims::Claim(const std::string& card) {
  if (held_.contains(card)) return absl::OkStatus();
  Fd claim = Attach(card, bind);
  if (!claim.valid()) {
    return errno == EADDRINUSE
               ? absl::ResourceExhaustedError("another launch has just taken it; try again")
               : ErrnoError("cannot claim it");
  }
  held_[card] = std::move(claim);
  return absl::OkStatus();
}

}  // namespace coord::agent
