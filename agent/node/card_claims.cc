#include "agent/node/card_claims.h"

#include "common/job/claims.h"
#include "common/os/unix_socket.h"

namespace coord::agent {
namespace {

Fd Attach(const std::string& card, BindOrConnect action) {
  return AbstractSocket("coord-card-" + card, SOCK_DGRAM, action);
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
