#pragma once

#include <string>
#include <vector>

#include "coord/v1/job.pb.h"
#include "coordinator/placement/card_choice.h"
#include "coordinator/placement/node_view.h"

namespace coord {

// What one node can do for one job.
class Offer {
 public:
  Offer(const NodeView& view, const v1::JobSpec& spec, const v1::HostPin& pin, bool uses_cards);

  const NodeView& view() const { return *view_; }

  // The most ranks that it can take now, and if it were ready with all its cards free.
  uint32_t capacity() const;
  uint32_t capacity_when_idle() const;

  // The ranks that it is to take: as pinned, else `asked`, else one for each card, busy or not.
  absl::StatusOr<uint32_t> Size(uint32_t asked) const;

  // ResourceExhausted: it could take so many, but not now.
  absl::Status Fits(uint32_t ranks) const;

  // The cards for `ranks` ranks, to be dealt out in order. It searches, so it costs more than Fits.
  absl::StatusOr<CardList> CardsFor(uint32_t ranks) const;

  // Nodes can be in one job only if this is the same.
  std::string kind() const;

  // Nodes for which this is the same are close on the network.
  std::pair<int64_t, std::string> neighbourhood() const;

  // Why cards are not on offer.
  const std::vector<std::string>& obstacles() const { return obstacles_; }

 private:
  size_t cards_per_rank() const;

  const NodeView* view_;
  const v1::JobSpec* spec_;
  const v1::HostPin* pin_;
  bool uses_cards_;
  absl::Status refusal_;  // Holds whatever the number of ranks.
  CardList wanted_;
  CardList free_;
  std::vector<std::string> obstacles_;
};

// The cards that belong to a node's agent, faulty and busy ones included.
CardList OwnCards(const v1::Topology& topology);

}  // namespace coord
