#include "coordinator/fleet/exclusions.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "common/health/problem.h"
#include "common/log/log.h"
#include "common/text/display.h"
#include "coordinator/fleet/exclusion_rules.h"
#include "coordinator/fleet/room.h"
#include "coordinator/store/store.h"

namespace coord {
namespace {

constexpr auto kQuarantine = v1::EXCLUSION_KIND_QUARANTINE;
constexpr auto kDrain = v1::EXCLUSION_KIND_DRAIN;
constexpr auto kRelease = v1::EXCLUSION_KIND_RELEASE;

constexpr size_t kSmallestCardCap = 4;
constexpr size_t kSmallestHostCap = 1;
constexpr size_t kPartsPerQuarantine = 10;

const v1::Card* FindCard(const v1::Topology& topology, uint32_t index) {
  const auto card = std::ranges::find(topology.cards(), index, &v1::Card::index);
  return card == topology.cards().end() ? nullptr : &*card;
}

absl::StatusOr<const v1::Card*> GetCard(const Fleet::Member& member,
                                        std::optional<uint32_t> index) {
  const v1::Card* card = index ? FindCard(member.topology, *index) : nullptr;
  if (card != nullptr || !index) return card;
  return absl::NotFoundError(absl::StrCat(member.name(), " shows no card ", *index,
                                          "; see coordctl topo --hosts ", member.name()));
}

// The request's cards, or else one entry for the node itself.
std::vector<std::optional<uint32_t>> Targets(const v1::DrainRequest& request) {
  const std::set<uint32_t> cards(request.cards().begin(), request.cards().end());
  if (cards.empty()) return {std::nullopt};
  return {cards.begin(), cards.end()};
}

// The nodes that `changed` names, and any other that shows one of its cards.
std::vector<std::string> NodesAffected(const Fleet& fleet,
                                       absl::Span<const v1::Exclusion> changed) {
  absl::flat_hash_set<absl::string_view> nodes;
  absl::flat_hash_set<absl::string_view> cards;
  for (const v1::Exclusion& one : changed) {
    nodes.insert(one.node());
    cards.insert(one.card().uuid());
    cards.insert(one.card().serial());
  }
  cards.erase("");
  const auto is_changed = [&cards](const v1::Card& card) {
    return cards.contains(card.uuid()) || cards.contains(card.serial());
  };
  std::vector<std::string> affected;
  for (const auto& [name, member] : fleet.members()) {
    if (nodes.contains(name) ||
        (!cards.empty() && std::ranges::any_of(member.topology.cards(), is_changed))) {
      affected.push_back(name);
    }
  }
  return affected;
}

}  // namespace

size_t CardQuarantineCap(size_t cards) {
  return std::max(kSmallestCardCap, cards / kPartsPerQuarantine);
}

size_t HostQuarantineCap(size_t hosts) {
  return std::max(kSmallestHostCap, hosts / kPartsPerQuarantine);
}

absl::Status Exclusions::Open() {
  RETURN_IF_ERROR(ledger_.Load());
  for (const auto& [name, member] : fleet_.members()) MarkExcluded(ledger_, *fleet_.Find(name));
  return absl::OkStatus();
}

absl::Status Exclusions::Commit(absl::Span<const v1::Exclusion> added,
                                absl::Span<const Key> removed) {
  if (added.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(ledger_.Write(added, removed));
  for (const std::string& name : NodesAffected(fleet_, added))
    MarkExcluded(ledger_, *fleet_.Find(name));
  room_.OnChanged();
  return absl::OkStatus();
}

absl::Status Exclusions::Quarantine(const std::string& actor,
                                    absl::Span<const Conviction> convictions) {
  if (shared_) RETURN_IF_ERROR(Open());
  List quarantines;
  for (const auto& [node, index, reason] : convictions) {
    ASSIGN_OR_RETURN(const Fleet::Member* member, fleet_.Get(node));
    ASSIGN_OR_RETURN(const v1::Card* card, GetCard(*member, index));
    if (std::ranges::count(ledger_.Find(node, card), kQuarantine, &v1::Exclusion::kind) == 0)
      quarantines.push_back(MakeExclusion(kQuarantine, actor, node, card, reason));
  }
  return Commit(quarantines);
}

absl::StatusOr<Exclusions::List> Exclusions::Drain(const std::string& actor,
                                                   const v1::DrainRequest& request) {
  List drains;
  for (const std::string& node : std::set(request.hosts().begin(), request.hosts().end())) {
    ASSIGN_OR_RETURN(const Fleet::Member* member, fleet_.Get(node));
    for (const std::optional<uint32_t> index : Targets(request)) {
      ASSIGN_OR_RETURN(const v1::Card* card, GetCard(*member, index));
      drains.push_back(MakeExclusion(kDrain, actor, node, card, request.reason()));
    }
  }
  RETURN_IF_ERROR(Commit(drains));
  return drains;
}

absl::StatusOr<Exclusions::List> Exclusions::Release(const std::string& actor,
                                                     const v1::DrainRequest& request) {
  // These include cards and nodes that are gone, and go by where they last were.
  ASSIGN_OR_RETURN(const List all, All());
  std::multimap<std::string, const v1::Exclusion*> by_place;
  for (const v1::Exclusion& one : all) by_place.emplace(PlaceOf(one), &one);

  List releases;
  std::vector<Key> lifted;
  for (const std::string& node : std::set(request.hosts().begin(), request.hosts().end())) {
    const Fleet::Member* member = fleet_.Find(node);
    for (const std::optional<uint32_t> index : Targets(request)) {
      const v1::Card* card = member && index ? FindCard(member->topology, *index) : nullptr;
      const bool present = member != nullptr && (card != nullptr || !index);
      v1::Exclusion release = MakeExclusion(kRelease, actor, node, card, request.reason());
      if (index) release.mutable_card()->set_index(*index);
      const auto [first, last] = by_place.equal_range(PlaceOf(release));
      if (first == last && !present) {
        RETURN_IF_ERROR(fleet_.Get(node).status());
        return GetCard(*member, index).status();
      }
      if (present) {
        for (const v1::HealthProblem& problem : member->topology.health()) {
          if (IsFaultOf(problem, card)) *release.add_faults() = problem;
        }
      } else {
        release.set_subject(first->second->subject());
      }
      if (first == last && release.faults().empty()) continue;
      // The card that was in this slot before stays out, unless only it can be meant.
      const bool only_absent =
          std::all_of(first, last, [](const auto& one) { return one.second->absent(); });
      for (auto next = first; next != last; ++next) {
        if (next->second->absent() && !only_absent) continue;
        lifted.emplace_back(next->second->subject(), next->second->kind());
        release.mutable_faults()->MergeFrom(next->second->faults());
      }
      // What an earlier release forgave stays forgiven, as long as the agent still reports it.
      if (const auto earlier = ledger_.entries().find({release.subject(), kRelease});
          earlier != ledger_.entries().end()) {
        for (const v1::HealthProblem& fault : earlier->second.faults()) {
          if (std::ranges::count(release.faults(), fault.code(), &v1::HealthProblem::code) == 0)
            *release.add_faults() = fault;
        }
      }
      releases.push_back(std::move(release));
    }
  }
  RETURN_IF_ERROR(Commit(releases, lifted));
  return releases;
}

absl::StatusOr<Exclusions::List> Exclusions::All() {
  if (shared_) RETURN_IF_ERROR(Open());
  std::map<const v1::Exclusion*, v1::CardIdentity> places;
  for (const auto& [name, member] : fleet_.members()) {
    for (const v1::Card& card : member.topology.cards()) {
      for (const v1::Exclusion* one : ledger_.Find(name, &card)) {
        // A node that is away may have handed its card to another.
        if (member.control || !places.contains(one)) places[one] = IdentityOf(name, card);
      }
    }
  }
  List all;
  for (const auto& [key, one] : ledger_.entries()) {
    if (one.kind() == kRelease) continue;
    v1::Exclusion& shown = all.emplace_back(one);
    const auto place = places.find(&one);
    shown.set_absent(one.has_card() && place == places.end());
    if (place == places.end()) continue;
    shown.set_node(place->second.node());
    shown.mutable_card()->MergeFrom(place->second);
    shown.mutable_card()->set_index(place->second.index());
  }
  std::ranges::stable_sort(all, NaturalOrder(), PlaceOf);
  return all;
}

size_t Exclusions::Cap() const {
  size_t cards = 0;
  for (const auto& [name, member] : fleet_.members()) cards += member.node.cards();
  return CardQuarantineCap(cards);
}

void Exclusions::OnDescribed(Fleet::Member& member) {
  if (const absl::Status loaded = shared_ ? ledger_.Load() : absl::OkStatus(); !loaded.ok())
    LogError(loaded.message());
  MarkExcluded(ledger_, member);
  if (QuarantinesDue(ledger_, member).empty()) {
    over_cap_.erase(member.name());
    return;
  }
  faulty_.insert(member.name());
  // A coordctl may not see another turn.
  if (shared_) return QuarantineFaulty();
  if (!faulty_timer_.pending()) faulty_timer_.Start(absl::ZeroDuration());
}

void Exclusions::QuarantineFaulty() {
  const size_t cap = Cap();
  const size_t used = std::ranges::count_if(ledger_.entries(), [](const auto& entry) {
    return entry.second.kind() == kQuarantine && !entry.second.faults().empty();
  });
  const size_t allowed = cap - std::min(cap, used);
  List due;
  std::vector<std::string> newly_over_cap;
  for (const std::string& name : std::exchange(faulty_, {})) {
    const Fleet::Member* member = fleet_.Find(name);
    if (member == nullptr) continue;
    std::ranges::move(QuarantinesDue(ledger_, *member), std::back_inserter(due));
    if (due.size() <= allowed) {
      over_cap_.erase(name);
    } else {
      due.resize(allowed);
      if (over_cap_.insert(name).second) newly_over_cap.push_back(name);
    }
  }
  absl::Status status = Commit(due);
  if (!newly_over_cap.empty()) status.Update(RecordOverCap(newly_over_cap, cap));
  if (!status.ok()) LogError(status.message());
}

absl::Status Exclusions::RecordOverCap(const std::vector<std::string>& nodes, size_t cap) {
  const std::string why =
      absl::StrCat("passive health has reached its cap of ", cap,
                   " quarantines; further faulty cards are kept out only while their faults last");
  for (const std::string& node : nodes) LogWarning("node ", node, ": ", why);
  return store_.Transaction([&]() -> absl::Status {
    for (const std::string& node : nodes)
      RETURN_IF_ERROR(store_.Record(kSystem, "quarantine-cap", node, why));
    return absl::OkStatus();
  });
}

}  // namespace coord
