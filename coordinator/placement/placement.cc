#include "coordinator/placement/placement.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "common/job/conventions.h"
#include "common/text/display.h"
#include "coordinator/placement/addresses.h"
#include "coordinator/placement/binding.h"
#include "coordinator/placement/offer.h"

namespace coord {
namespace {

using Offers = std::vector<const Offer*>;

struct Seat {
  const Offer* offer;
  uint32_t ranks;
  CardList cards;
};

bool UsesCards(const v1::JobSpec& spec, const std::vector<const NodeView*>& candidates) {
  if (spec.no_cards()) return false;
  return !spec.cards().empty() || spec.cards_per_rank() > 0 ||
         std::ranges::any_of(spec.pins(),
                             [](const v1::HostPin& pin) { return !pin.cards().empty(); }) ||
         std::ranges::any_of(
             candidates, [](const NodeView* view) { return !OwnCards(*view->topology).empty(); });
}

// How many nodes the job asks for; 0 if that follows from the room on them.
absl::StatusOr<size_t> NodeCount(const v1::JobSpec& spec, size_t candidates) {
  size_t nodes = spec.nodes();
  if (spec.ranks() > 0 && spec.ranks_per_node() > 0) {
    if (nodes == 0) nodes = spec.ranks() / spec.ranks_per_node();
    if (nodes * spec.ranks_per_node() != spec.ranks()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--ranks ", spec.ranks(), " is not --ranks-per-node ", spec.ranks_per_node(),
                       " times the nodes; to see the output of some ranks only, use --show-ranks"));
    }
  }
  if (nodes == 0 && !spec.hosts().empty()) nodes = std::max<size_t>(candidates, 1);
  if (spec.ranks() > 0 && spec.ranks() < nodes) {
    return absl::InvalidArgumentError(
        absl::StrCat(Count(spec.ranks(), "rank"), " cannot fill ", Count(nodes, "node")));
  }
  return nodes == 0 && spec.ranks() == 0 ? 1 : nodes;
}

// The fewest of `offers` that hold `ranks` evenly, or if none do, the most that there are.
size_t FewestNodesFor(uint32_t ranks, const Offers& offers) {
  std::vector<uint32_t> capacities;
  for (const Offer* offer : offers) {
    if (offer->capacity() > 0) capacities.push_back(offer->capacity());
  }
  std::ranges::sort(capacities, std::greater());
  for (size_t nodes = 1; nodes <= capacities.size(); ++nodes) {
    if (nodes * capacities[nodes - 1] >= ranks) return nodes;
  }
  return std::clamp<size_t>(offers.size(), 1, ranks);
}

// Puts neighbours together. First comes the smallest neighbourhood that holds the whole job, and
// failing that the largest ones, so that the job spans few.
void OrderByNeighbourhood(std::vector<Seat>& seats, size_t needed) {
  std::map<std::pair<int64_t, std::string>, std::vector<Seat>> by_neighbourhood;
  for (Seat& seat : seats) by_neighbourhood[seat.offer->neighbourhood()].push_back(std::move(seat));
  std::vector<std::vector<Seat>*> groups;
  for (auto& [key, group] : by_neighbourhood) groups.push_back(&group);
  std::ranges::sort(groups, {}, [needed](const std::vector<Seat>* group) {
    const auto size = static_cast<int64_t>(group->size());
    return std::tuple(group->size() < needed, group->size() < needed ? -size : size,
                      group->front().offer);
  });
  seats.clear();
  for (std::vector<Seat>* group : groups) std::ranges::move(*group, std::back_inserter(seats));
  seats.resize(needed);
  // Ranks follow the natural order as far as keeping pods and switches whole allows.
  std::map<int64_t, const Offer*> first_in_pod;
  std::map<std::pair<int64_t, std::string>, const Offer*> first_at_switch;
  std::ranges::sort(seats, {}, &Seat::offer);
  std::vector<std::tuple<const Offer*, const Offer*, size_t>> order;
  for (const Seat& seat : seats) {
    const auto neighbourhood = seat.offer->neighbourhood();
    order.emplace_back(first_in_pod.try_emplace(neighbourhood.first, seat.offer).first->second,
                       first_at_switch.try_emplace(neighbourhood, seat.offer).first->second,
                       order.size());
  }
  std::ranges::sort(order);
  std::vector<Seat> ordered;
  for (const auto& [pod, network_switch, index] : order) ordered.push_back(std::move(seats[index]));
  seats = std::move(ordered);
}

// Seats the job on `offers`, and says in `left_out` why each other one will not do.
absl::StatusOr<std::vector<Seat>> ChooseSeats(const v1::JobSpec& spec, size_t nodes,
                                              const Offers& offers,
                                              std::vector<std::string>& left_out) {
  if (nodes == 0) nodes = FewestNodesFor(spec.ranks(), offers);
  const uint32_t size =
      spec.ranks() > 0 ? (spec.ranks() + nodes - 1) / nodes : spec.ranks_per_node();
  std::vector<Seat> seats;
  size_t possible_later = 0;
  for (const Offer* offer : offers) {
    const absl::StatusOr<uint32_t> ranks = offer->Size(size);
    absl::StatusOr<CardList> cards = ranks.ok() ? offer->CardsFor(*ranks) : ranks.status();
    if (cards.ok()) {
      seats.push_back({offer, *ranks, *std::move(cards)});
    } else {
      left_out.push_back(absl::StrCat(offer->view().name(), ": ", cards.status().message()));
      possible_later += absl::IsResourceExhausted(cards.status()) ? 1 : 0;
    }
  }
  if (seats.size() < nodes) {
    const std::string message = absl::StrCat(
        "the job needs ", Count(nodes, "node"), ", and ", seats.size(), " of ", offers.size(),
        " can take it", left_out.empty() ? "" : ":\n  ", JoinSome(left_out, "\n  ", 6));
    return seats.size() + possible_later >= nodes ? absl::ResourceExhaustedError(message)
                                                  : absl::FailedPreconditionError(message);
  }
  if (spec.hosts().empty()) OrderByNeighbourhood(seats, nodes);
  seats.resize(nodes);
  // The last nodes take one rank fewer if the ranks do not divide evenly.
  for (size_t i = spec.ranks() % nodes; i > 0 && i < nodes; ++i) {
    absl::StatusOr<CardList> cards = seats[i].offer->CardsFor(--seats[i].ranks);
    RETURN_IF_ERROR(WithContext(cards.status(), seats[i].offer->view().name()));
    seats[i].cards = *std::move(cards);
  }
  return seats;
}

// A job's cards are all of one kind: the first, in the nodes' order, on which it fits.
absl::StatusOr<std::vector<Seat>> ChooseKindAndSeats(const v1::JobSpec& spec, size_t nodes,
                                                     const std::vector<Offer>& offers,
                                                     v1::Plan& plan) {
  std::vector<std::string> kinds;
  for (const Offer& offer : offers) {
    const std::string kind = offer.kind();
    if (!kind.empty() && std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  }
  if (kinds.empty()) kinds.emplace_back();
  absl::Status failure;
  for (const std::string& kind : kinds) {
    Offers alike;
    std::vector<std::string> left_out;
    for (const Offer& offer : offers) {
      const std::string its_kind = offer.kind();
      if (its_kind == kind || its_kind.empty()) {
        alike.push_back(&offer);
      } else {
        left_out.push_back(
            absl::StrCat(offer.view().name(), ": its cards are ", its_kind, ", not ", kind));
      }
    }
    absl::StatusOr<std::vector<Seat>> seats = ChooseSeats(spec, nodes, alike, left_out);
    if (seats.ok()) {
      plan.mutable_left_out()->Add(left_out.begin(), left_out.end());
      return seats;
    }
    if (failure.ok() || absl::IsResourceExhausted(seats.status())) failure = seats.status();
  }
  return failure;
}

void AddNode(const Seat& seat, const v1::NetworkAddress& address, v1::Plan& plan) {
  const NodeView& view = seat.offer->view();
  v1::NodePlan& node = *plan.add_nodes();
  node.set_name(view.name());
  node.set_address(address.address());
  node.set_interface(address.interface());
  node.set_work_directory(view.node->info().work_directory());
  if (const CardList own = OwnCards(*view.topology); !own.empty())
    node.set_vendor(own[0]->vendor());
  for (uint32_t i = 0; i < seat.ranks; ++i) node.add_ranks()->set_rank(plan.world_size() + i);
  plan.set_world_size(plan.world_size() + seat.ranks);
  for (size_t i = 0; i < seat.cards.size(); ++i) {
    const v1::Card& card = *seat.cards[i];
    node.mutable_ranks(i * seat.ranks / seat.cards.size())->add_cards(card.index());
    v1::Card& identity = *node.add_cards();
    identity.set_index(card.index());
    identity.set_vendor(card.vendor());
    identity.set_bus_id(card.bus_id());
    identity.set_uuid(card.uuid());
    if (card.has_ascend()) *identity.mutable_ascend() = card.ascend();
  }
  for (const std::string& obstacle : seat.offer->obstacles()) {
    plan.add_left_out(absl::StrCat(view.name(), ": ", obstacle));
  }
  for (const v1::Card& card : view.topology->cards()) {
    if (!card.withheld() || seat.cards.empty()) continue;
    plan.add_left_out(absl::StrCat(view.name(), ": card ", card.index(), " ", view.Obstacle(card)));
  }
}

uint32_t FreeSlot(const std::vector<Seat>& seats) {
  absl::flat_hash_set<uint32_t> taken;
  for (const Seat& seat : seats)
    taken.insert(seat.offer->view().slots.begin(), seat.offer->view().slots.end());
  uint32_t slot = 0;
  while (taken.contains(slot)) ++slot;
  return slot;
}

absl::Status CheckSpec(const v1::JobSpec& spec) {
  if (spec.no_cards() &&
      (!spec.cards().empty() || spec.cards_per_rank() > 0 || spec.all_cards_per_rank())) {
    return absl::InvalidArgumentError("--cards none and --cards-per-rank contradict each other");
  }
  if (!std::ranges::is_sorted(spec.cards()) ||
      !std::ranges::all_of(spec.pins(), [](const v1::HostPin& pin) {
        return std::ranges::is_sorted(pin.cards());
      })) {
    return absl::InvalidArgumentError("cards must be ascending");
  }
  if (!spec.pins().empty() && spec.pins_size() != spec.hosts_size()) {
    return absl::InvalidArgumentError("there must be one pin for each host");
  }
  if (spec.ranks() > 0 && std::ranges::any_of(spec.pins(), &v1::HostPin::ranks)) {
    return absl::InvalidArgumentError("--ranks cannot go with a number of ranks for each host");
  }
  if (spec.ranks() > kMaxRanks || uint64_t{spec.nodes()} * spec.ranks_per_node() > kMaxRanks) {
    return absl::InvalidArgumentError(absl::StrCat("a job has at most ", kMaxRanks, " ranks"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<const NodeView*>> Candidates(const v1::JobSpec& spec,
                                                        const std::vector<NodeView>& cluster) {
  absl::flat_hash_map<absl::string_view, const NodeView*> by_name;
  std::vector<std::string> names;
  for (const NodeView& view : cluster) {
    by_name[view.name()] = &view;
    names.push_back(view.name());
  }
  for (const auto* list : {&spec.hosts(), &spec.exclude()}) {
    for (const std::string& name : *list) {
      if (by_name.contains(name)) continue;
      return absl::NotFoundError(
          absl::StrCat("there is no node named ", name, "; there are ", JoinSome(names)));
    }
  }
  absl::flat_hash_set<absl::string_view> skipped(spec.exclude().begin(), spec.exclude().end());
  if (!spec.hosts().empty()) names.assign(spec.hosts().begin(), spec.hosts().end());
  std::vector<const NodeView*> candidates;
  for (const std::string& name : names) {
    if (skipped.insert(name).second) candidates.push_back(by_name.at(name));
  }
  return candidates;
}

absl::StatusOr<v1::Plan> Place(const v1::JobSpec& spec, const std::vector<NodeView>& cluster) {
  RETURN_IF_ERROR(CheckSpec(spec));
  if (cluster.empty()) {
    return absl::FailedPreconditionError(
        "no node has joined this cluster; start coord-agent on each host");
  }
  ASSIGN_OR_RETURN(const std::vector<const NodeView*> candidates, Candidates(spec, cluster));
  ASSIGN_OR_RETURN(const size_t nodes, NodeCount(spec, candidates.size()));
  const bool uses_cards = UsesCards(spec, candidates);
  std::vector<Offer> offers;
  offers.reserve(candidates.size());
  absl::flat_hash_map<absl::string_view, const v1::HostPin*> pins;
  for (int i = 0; i < spec.pins_size(); ++i) pins[spec.hosts(i)] = &spec.pins(i);
  for (const NodeView* view : candidates) {
    const auto pin = pins.find(view->name());
    offers.emplace_back(*view, spec,
                        pin == pins.end() ? v1::HostPin::default_instance() : *pin->second,
                        uses_cards);
  }

  v1::Plan plan;
  for (const std::string& name : spec.exclude()) plan.add_left_out(name + ": it is excluded");
  const absl::StatusOr<std::vector<Seat>> seats = ChooseKindAndSeats(spec, nodes, offers, plan);
  if (absl::IsFailedPrecondition(seats.status()) && uses_cards) {
    return absl::FailedPreconditionError(absl::StrCat(
        seats.status().message(), "\nFor ranks that need no cards, add --cards none."));
  }
  RETURN_IF_ERROR(seats.status());

  plan.set_slot(FreeSlot(*seats));
  std::vector<const v1::Node*> chosen;
  for (const Seat& seat : *seats) chosen.push_back(seat.offer->view().node);
  ASSIGN_OR_RETURN(const std::vector<v1::NetworkAddress> addresses,
                   ChooseAddresses(chosen, spec.interface()));
  for (size_t i = 0; i < seats->size(); ++i) {
    const Seat& seat = (*seats)[i];
    AddNode(seat, addresses[i], plan);
    RETURN_IF_ERROR(WithContext(
        BindRanks(spec, *seat.offer->view().topology, *plan.mutable_nodes(i)), chosen[i]->name()));
  }
  return plan;
}

}  // namespace coord
