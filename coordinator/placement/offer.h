#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coord/v1/job.pb.h"
#include "coordinator/placement/card_choice.h"
#include "coordinator/placement/node_view.h"

namespace coord {

// What one node can do for one job.
class Offer {
 public:
  // Nodes can be in one job only if this is the same.
  struct Kind {
    v1::Vendor vendor;
    v1::AscendFamily family;

    static Kind Of(const v1::Card& card) { return {card.vendor(), card.ascend().family()}; }
    std::string Name() const;
    bool operator==(const Kind&) const = default;
  };
  // A super pod or -1, and a switch. Nodes for which this is the same are close on the network.
  using Neighbourhood = std::pair<int64_t, absl::string_view>;

  Offer(const NodeView& view, const v1::JobSpec& spec, const v1::HostPin& pin, bool uses_cards);

  const NodeView& view() const { return *view_; }

  // The most ranks that it can take now, and if it were ready with all its cards free.
  uint32_t capacity() const;
  uint32_t capacity_when_idle() const;

  // The ranks that it is to take: as pinned, else `asked`, else one for each card, busy or not.
  absl::StatusOr<uint32_t> Size(uint32_t asked) const;

  // When it could take Size(asked) ranks. That costs far less than the words for why not now.
  enum class When { kNow, kLater, kNever };
  When WhenFits(uint32_t asked) const;
  std::string WhyNotNow(uint32_t asked, Commands commands) const;

  // The cards for `ranks` ranks, to be dealt out in order. It searches, which is costly.
  absl::StatusOr<CardList> CardsFor(uint32_t ranks) const;

  // Absent if the job would use no cards here.
  const std::optional<Kind>& kind() const { return kind_; }
  const Neighbourhood& neighbourhood() const { return neighbourhood_; }

  // Whether only some numbers and sets of its cards work together.
  bool has_group_rules() const { return has_group_rules_; }

  // Why cards are not on offer.
  std::vector<std::string> Obstacles(Commands commands) const;

 private:
  size_t cards_per_rank() const;
  // Whether busy or faulty cards are what keeps it from taking so many.
  bool LacksFreeCards(uint32_t ranks) const;
  // What else does. ResourceExhausted: that may pass.
  absl::Status CheckOtherLimits(uint32_t ranks) const;

  const NodeView* view_;
  const v1::JobSpec* spec_;
  const v1::HostPin* pin_;
  bool uses_cards_;
  absl::Status refusal_;  // Holds whatever the number of ranks.
  CardList wanted_;
  CardList free_;
  // Noted while the node's cards are at hand: a large cluster does not fit in the CPU's cache.
  std::optional<Kind> kind_;
  bool has_group_rules_ = false;
  Neighbourhood neighbourhood_{-1, ""};
};

// The cards that belong to a node's agent, faulty and busy ones included.
CardList OwnCards(const v1::Topology& topology);

}  // namespace coord
