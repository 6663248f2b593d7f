#include "agent/node/card_claims.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "common/job/claims.h"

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

void CardClaims::Survey(v1::Topology& topology) {
  for (v1::Card& card : *topology.mutable_cards()) {
    const std::string& name = names_[card.index()] =
        card.bus_id().empty() ? absl::StrCat(card.index())
                              : absl::StrCat(card.bus_id(), "-", card.ascend().chip_id());
    if (card.unusable().empty() && !held_.contains(card.index()) && Attach(name, connect).valid()) {
      card.set_unusable(kClaimedByAnother);
    }
  }
}

absl::Status CardClaims::Claim(const v1::Task& task) {
  for (const uint32_t card : task.cards()) {
    if (held_.contains(card)) continue;
    Fd claim = Attach(names_[card], bind);
    if (!claim.valid() && errno == EADDRINUSE) {
      return absl::ResourceExhaustedError(
          absl::StrCat("another launch has just taken card ", card, "; try again"));
    }
    if (!claim.valid()) return ErrnoError(absl::StrCat("cannot claim card ", card));
    held_[card] = std::move(claim);
  }
  return absl::OkStatus();
}

}  // namespace coord::agent
