#include "coordinator/placement/offer.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "common/job/conventions.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord {
namespace {

absl::Status CheckNode(const NodeView& view, const v1::JobSpec& spec) {
  if (!view.topology->excluded().empty() && !view.use_excluded) {
    return absl::ResourceExhaustedError("it is " + view.topology->excluded());
  }
  const bool needs_hardware =
      !spec.no_cards() || !spec.labels().empty() ||
      (spec.bind() != v1::BIND_MODE_UNSPECIFIED && spec.bind() != v1::BIND_MODE_NONE);
  if (view.node->state() == v1::NODE_STATE_DISCOVERING && !needs_hardware) return absl::OkStatus();
  if (view.node->state() != v1::NODE_STATE_READY)
    return absl::ResourceExhaustedError(view.DescribeState());
  if (const std::string label = view.MissingLabel(spec.labels()); !label.empty())
    return absl::FailedPreconditionError("it lacks the label " + label);
  return absl::OkStatus();
}

}  // namespace

CardList OwnCards(const v1::Topology& topology) {
  CardList cards;
  cards.reserve(topology.cards_size());
  for (const v1::Card& card : topology.cards()) {
    if (!card.withheld()) cards.push_back(&card);
  }
  return cards;
}

Offer::Offer(const NodeView& view, const v1::JobSpec& spec, const v1::HostPin& pin, bool uses_cards)
    : view_(&view),
      spec_(&spec),
      pin_(&pin),
      uses_cards_(uses_cards),
      refusal_(CheckNode(view, spec)) {
  if (!refusal_.ok()) return;
  const auto& labels = view.topology->labels();
  if (const auto label = labels.find("switch"); label != labels.end())
    neighbourhood_.second = label->second;
  if (!uses_cards) return;
  wanted_ = OwnCards(*view.topology);
  if (wanted_.empty()) {
    refusal_ = absl::FailedPreconditionError("it has no cards");
    return;
  }
  kind_ = Kind::Of(*wanted_[0]);
  const auto& listed = pin.cards().empty() ? spec.cards() : pin.cards();
  if (!listed.empty()) {
    IndexList present;
    for (const v1::Card* card : wanted_) present.push_back(card->index());
    if (!std::ranges::includes(present, listed)) {
      refusal_ = absl::FailedPreconditionError(absl::StrCat(
          "it has cards ", FormatIndexList(present), ", not all of ", FormatIndexList(listed)));
      return;
    }
    std::erase_if(wanted_, [&](const v1::Card* card) {
      return !std::ranges::binary_search(listed, card->index());
    });
  }
  const v1::Card& first = *wanted_[0];
  kind_ = Kind::Of(first);
  has_group_rules_ = HasGroupRules(first);
  if (first.ascend().has_super_pod_id()) neighbourhood_.first = first.ascend().super_pod_id();
  free_ = wanted_;
  std::erase_if(free_, [&view](const v1::Card* card) {
    return view.holders.contains(card->index()) || !view.Obstacle(*card).empty();
  });
}

std::vector<std::string> Offer::Obstacles(Commands commands) const {
  std::vector<std::string> obstacles;
  if (!refusal_.ok() || free_.size() == wanted_.size()) return obstacles;
  for (const v1::Card* card : wanted_) {
    const std::string obstacle = view_->Obstacle(*card, commands);
    if (!obstacle.empty()) obstacles.push_back(absl::StrCat("card ", card->index(), " ", obstacle));
  }
  return obstacles;
}

size_t Offer::cards_per_rank() const {
  return std::max<size_t>(spec_->all_cards_per_rank() ? wanted_.size() : spec_->cards_per_rank(),
                          1);
}

uint32_t Offer::capacity() const {
  if (!refusal_.ok()) return 0;
  return uses_cards_ ? free_.size() / cards_per_rank() : kMaxRanksPerNode;
}

uint32_t Offer::capacity_when_idle() const {
  if (!refusal_.ok() && !absl::IsResourceExhausted(refusal_)) return 0;
  if (!uses_cards_) return kMaxRanksPerNode;
  return (refusal_.ok() ? wanted_.size() : view_->node->cards()) / cards_per_rank();
}

absl::StatusOr<uint32_t> Offer::Size(uint32_t asked) const {
  RETURN_IF_ERROR(refusal_);
  if (pin_->ranks() > 0) return pin_->ranks();
  if (asked > 0) return asked;
  if (wanted_.size() % cards_per_rank() != 0) {
    return absl::FailedPreconditionError(absl::StrCat("its ", wanted_.size(),
                                                      " cards do not divide into ranks of ",
                                                      cards_per_rank(), "; give --ranks-per-node"));
  }
  return uses_cards_ ? wanted_.size() / cards_per_rank() : 1;
}

bool Offer::LacksFreeCards(uint32_t ranks) const {
  const size_t count = ranks * cards_per_rank();
  return ranks <= kMaxRanksPerNode && count <= wanted_.size() && count > free_.size();
}

Offer::When Offer::WhenFits(uint32_t asked) const {
  const absl::StatusOr<uint32_t> ranks = Size(asked);
  if (ranks.ok() && LacksFreeCards(*ranks)) return When::kLater;
  const absl::Status status = ranks.ok() ? CheckOtherLimits(*ranks) : ranks.status();
  if (status.ok()) return When::kNow;
  return absl::IsResourceExhausted(status) ? When::kLater : When::kNever;
}

std::string Offer::WhyNotNow(uint32_t asked, Commands commands) const {
  const absl::StatusOr<uint32_t> ranks = Size(asked);
  if (!ranks.ok()) return std::string(ranks.status().message());
  if (!LacksFreeCards(*ranks)) return std::string(CheckOtherLimits(*ranks).message());
  return absl::StrCat("the job needs ", Count(*ranks * cards_per_rank(), "card"), " there, and ",
                      JoinSome(Obstacles(commands), "; ", 3));
}

absl::Status Offer::CheckOtherLimits(uint32_t ranks) const {
  if (ranks > kMaxRanksPerNode) {
    return absl::FailedPreconditionError(
        absl::StrCat(ranks, " ranks are more than the limit of ", kMaxRanksPerNode, " on a node"));
  }
  if (!uses_cards_) return absl::OkStatus();
  const size_t count = ranks * cards_per_rank();
  if (count > wanted_.size()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the job needs ", Count(count, "card"), " there, and ",
                     spec_->cards().empty() ? "it has " : "--cards lists ", wanted_.size()));
  }
  return has_group_rules_ ? CardsFor(ranks).status() : absl::OkStatus();
}

absl::StatusOr<CardList> Offer::CardsFor(uint32_t ranks) const {
  return ChooseCards(*view_->topology, free_, uses_cards_ ? ranks * cards_per_rank() : 0);
}

std::string Offer::Kind::Name() const {
  if (vendor != v1::VENDOR_ASCEND)
    return std::string(absl::StripPrefix(v1::Vendor_Name(vendor), "VENDOR_"));
  return absl::StrCat("Ascend ",
                      absl::StripPrefix(v1::AscendFamily_Name(family), "ASCEND_FAMILY_"));
}

}  // namespace coord
