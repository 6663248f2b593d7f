#include "coordinator/placement/placement.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "common/job/conventions.h"
#include "common/job/plan.h"
#include "common/text/display.h"
#include "coordinator/placement/addresses.h"
#include "coordinator/placement/binding.h"
#include "coordinator/placement/seating.h"

namespace coord {
namespace {

absl::StatusOr<bool> UsesCards(const v1::JobSpec& spec,
                               const std::vector<const NodeView*>& candidates,
                               const v1::Plan& earlier) {
  if (!earlier.nodes().empty()) return !earlier.nodes(0).cards().empty();
  if (spec.no_cards()) return false;
  // For Ray, "all" is only the default.
  if (!spec.cards().empty() || spec.cards_per_rank() > 0 ||
      (spec.all_cards_per_rank() && !Uses(spec, v1::FRAMEWORK_RAY)) ||
      std::ranges::any_of(spec.pins(),
                          [](const v1::HostPin& pin) { return !pin.cards().empty(); })) {
    return true;
  }
  const auto has_cards = [](const NodeView* view) {
    return view->node->cards() > 0 || !OwnCards(*view->topology).empty();
  };
  if (std::ranges::any_of(candidates, has_cards)) return true;
  for (const NodeView* view : candidates) {
    if (view->node->state() != v1::NODE_STATE_DISCOVERING) continue;
    return absl::ResourceExhaustedError(absl::StrCat("it is not known yet whether ", view->name(),
                                                     " has cards; add --wait, or --cards none"));
  }
  return false;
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
  for (const std::string& obstacle : seat.offer->Obstacles(Commands::kHidden)) {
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
  std::vector<const NodeView*> candidates;
  if (spec.hosts().empty() && spec.exclude().empty()) {
    candidates.reserve(cluster.size());
    for (const NodeView& view : cluster) candidates.push_back(&view);
    return candidates;
  }
  absl::flat_hash_map<absl::string_view, const NodeView*> by_name(cluster.size());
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
  for (const std::string& name : names) {
    if (skipped.insert(name).second) candidates.push_back(by_name.at(name));
  }
  return candidates;
}

absl::StatusOr<v1::Plan> Place(const v1::JobSpec& spec, const std::vector<NodeView>& cluster,
                               const v1::Plan& earlier) {
  RETURN_IF_ERROR(CheckSpec(spec));
  if (cluster.empty()) {
    return absl::FailedPreconditionError(
        "no node has joined this cluster; start coord-agent on each host");
  }
  ASSIGN_OR_RETURN(const std::vector<const NodeView*> candidates, Candidates(spec, cluster));
  ASSIGN_OR_RETURN(const bool uses_cards, UsesCards(spec, candidates, earlier));
  std::vector<Offer> offers;
  offers.reserve(candidates.size());
  absl::flat_hash_map<absl::string_view, const v1::HostPin*> pins;
  for (int i = 0; i < spec.pins_size(); ++i) pins[spec.hosts(i)] = &spec.pins(i);
  for (const NodeView* view : candidates) {
    const auto pin = pins.empty() ? pins.end() : pins.find(view->name());
    offers.emplace_back(*view, spec,
                        pin == pins.end() ? v1::HostPin::default_instance() : *pin->second,
                        uses_cards);
  }

  v1::Plan plan;
  for (const std::string& name : spec.exclude()) plan.add_left_out(name + ": it is excluded");
  const absl::StatusOr<std::vector<Seat>> seats = SeatJob(spec, offers, earlier, plan);
  if (absl::IsFailedPrecondition(seats.status()) && uses_cards && spec.labels().empty() &&
      spec.nodes() <= offers.size()) {
    return absl::FailedPreconditionError(absl::StrCat(
        seats.status().message(), "\nFor ranks that need no cards, add --cards none."));
  }
  RETURN_IF_ERROR(seats.status());

  plan.set_slot(FreeSlot(*seats));
  std::vector<const v1::Node*> chosen;
  for (const Seat& seat : *seats) chosen.push_back(seat.offer->view().node);
  ASSIGN_OR_RETURN(const std::vector<v1::NetworkAddress> addresses,
                   ChooseAddresses(chosen, spec.interface()));
  Binding binding(spec);
  for (size_t i = 0; i < seats->size(); ++i) {
    const Seat& seat = (*seats)[i];
    AddNode(seat, addresses[i], plan);
    RETURN_IF_ERROR(WithContext(binding.Bind(*seat.offer->view().topology, *plan.mutable_nodes(i)),
                                chosen[i]->name()));
  }
  return plan;
}

}  // namespace coord
