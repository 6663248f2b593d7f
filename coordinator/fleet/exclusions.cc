#include "coordinator/fleet/exclusions.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "common/health/problem.h"
#include "common/log/log.h"
#include "common/os/clock.h"
#include "common/text/display.h"
#include "coordinator/fleet/room.h"
#include "coordinator/store/store.h"

namespace coord {
namespace {

constexpr auto kQuarantine = v1::EXCLUSION_KIND_QUARANTINE;
constexpr auto kDrain = v1::EXCLUSION_KIND_DRAIN;
constexpr auto kRelease = v1::EXCLUSION_KIND_RELEASE;

constexpr size_t kLongestReason = 500;
constexpr size_t kSmallestCardCap = 4;
constexpr size_t kSmallestHostCap = 1;
constexpr size_t kPartsPerQuarantine = 10;

// What a card, or else its node, can go by. The best comes first.
std::vector<std::string> Subjects(const std::string& node, const v1::Card* card) {
  if (card == nullptr) return {"node " + node};
  std::vector<std::string> subjects;
  // The chips of one board share its serial number, and on some boards its bus id.
  const std::string chip = absl::StrCat(" chip ", card->ascend().chip_id());
  if (!card->uuid().empty()) subjects.push_back("uuid " + card->uuid());
  if (card->serial().find_first_not_of('0') != std::string::npos)
    subjects.push_back(absl::StrCat("serial ", card->serial(), chip));
  subjects.push_back(card->bus_id().empty()
                         ? absl::StrCat("slot ", node, " index ", card->index())
                         : absl::StrCat("slot ", node, " ", card->bus_id(), chip));
  return subjects;
}

// Its driver does not answer for it, so it cannot say who it is.
bool IsNameless(const v1::Card& card) {
  return !card.unusable().empty() && Subjects("", &card).size() == 1;
}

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

v1::Exclusion Make(v1::ExclusionKind kind, const std::string& actor, const std::string& node,
                   const v1::Card* card, const std::string& reason) {
  v1::Exclusion exclusion;
  exclusion.set_kind(kind);
  exclusion.set_subject(Subjects(node, card).front());
  exclusion.set_node(node);
  if (card != nullptr) *exclusion.mutable_card() = IdentityOf(node, *card);
  exclusion.set_actor(actor);
  exclusion.set_since_ns(WallNanos());
  exclusion.set_reason(Abbreviated(Printable(reason), kLongestReason));
  return exclusion;
}

const char* ActionOf(const v1::Exclusion& exclusion) {
  if (exclusion.kind() == kQuarantine) return "quarantine";
  return exclusion.kind() == kDrain ? "drain" : "undrain";
}

bool IsFaultOf(const v1::HealthProblem& problem, const v1::Card* card) {
  if (!IsFault(problem)) return false;
  if (card == nullptr) return !problem.has_card();
  return problem.has_card() && problem.card().index() == card->index();
}

bool Forgives(const v1::Exclusion& release, const v1::HealthProblem& fault, int64_t offset_ns) {
  if (release.kind() != kRelease) return false;
  if (std::max(fault.first_seen_ns(), fault.last_seen_ns()) + offset_ns <= release.since_ns())
    return true;
  // An agent that restarts reads the same lines of the log again, and may date them otherwise.
  return !Holds(fault) && std::ranges::any_of(release.faults(), [&](const auto& known) {
    return known.code() == fault.code() && known.count() >= fault.count() &&
           !known.evidence().empty() && !fault.evidence().empty() &&
           *known.evidence().rbegin() == *fault.evidence().rbegin();
  });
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

absl::Status Exclusions::Load() {
  List stored;
  bool intact = true;
  RETURN_IF_ERROR(
      store_.database().Run("SELECT exclusion FROM exclusions", {}, [&](const Database::Row& row) {
        intact = stored.emplace_back().ParseFromString(row.Bytes(0)) && intact;
      }));
  if (!intact) return absl::DataLossError("the store holds a damaged drain or quarantine");
  stored_.clear();
  made_on_.clear();
  for (const v1::Exclusion& one : stored) Remember(one);
  return absl::OkStatus();
}

void Exclusions::Remember(const v1::Exclusion& exclusion) {
  const Key key(exclusion.subject(), exclusion.kind());
  stored_[key] = exclusion;
  made_on_[exclusion.node()].insert(key);
}

absl::Status Exclusions::Open() {
  RETURN_IF_ERROR(Load());
  for (const auto& [name, member] : fleet_.members()) Apply(*fleet_.Find(name));
  return absl::OkStatus();
}

absl::Status Exclusions::Commit(absl::Span<const v1::Exclusion> added,
                                absl::Span<const Key> removed) {
  if (added.empty()) return absl::OkStatus();
  Database& database = store_.database();
  RETURN_IF_ERROR(store_.Transaction([&]() -> absl::Status {
    for (const auto& [subject, kind] : removed) {
      RETURN_IF_ERROR(database.Run("DELETE FROM exclusions WHERE subject = ? AND kind = ?",
                                   {subject, int64_t{kind}}));
    }
    for (const v1::Exclusion& one : added) {
      RETURN_IF_ERROR(database.Run("REPLACE INTO exclusions VALUES (?, ?, ?)",
                                   {one.subject(), int64_t{one.kind()}, one.SerializeAsString()}));
      const std::string detail =
          one.has_card()
              ? absl::StrCat(one.reason(), one.reason().empty() ? "(" : " (", one.subject(), ")")
              : one.reason();
      RETURN_IF_ERROR(store_.Record(one.actor(), ActionOf(one), PlaceOf(one), detail));
    }
    return absl::OkStatus();
  }));
  for (const Key& key : removed) stored_.erase(key);
  for (const v1::Exclusion& one : added) {
    LogInfo(ActionOf(one), " of ", PlaceOf(one), " by ", one.actor(), ": ", one.reason());
    Remember(one);
  }
  for (const std::string& name : NodesAffected(fleet_, added)) Apply(*fleet_.Find(name));
  room_.OnChanged();
  return absl::OkStatus();
}

std::vector<const v1::Exclusion*> Exclusions::Find(const std::string& node,
                                                   const v1::Card* card) const {
  std::vector<const v1::Exclusion*> found;
  if (stored_.empty()) return found;
  const std::vector<std::string> subjects = Subjects(node, card);
  // A nameless card is taken for the last one that was in its slot.
  if (card != nullptr && IsNameless(*card) && made_on_.contains(node)) {
    for (const Key& key : made_on_.at(node)) {
      if (!stored_.contains(key)) continue;
      const v1::Exclusion& one = stored_.at(key);
      if (one.node() == node && !card->bus_id().empty() && one.card().bus_id() == card->bus_id() &&
          !key.first.starts_with("slot ")) {
        found.push_back(&one);
      }
    }
  }
  for (const std::string& subject : subjects) {
    for (auto next = stored_.lower_bound({subject, kQuarantine});
         next != stored_.end() && next->first.first == subject; ++next) {
      found.push_back(&next->second);
    }
  }
  return found;
}

absl::Status Exclusions::Quarantine(const std::string& actor,
                                    absl::Span<const Conviction> convictions) {
  if (shared_) RETURN_IF_ERROR(Open());
  List quarantines;
  for (const auto& [node, index, reason] : convictions) {
    ASSIGN_OR_RETURN(const Fleet::Member* member, fleet_.Get(node));
    ASSIGN_OR_RETURN(const v1::Card* card, GetCard(*member, index));
    if (std::ranges::count(Find(node, card), kQuarantine, &v1::Exclusion::kind) == 0)
      quarantines.push_back(Make(kQuarantine, actor, node, card, reason));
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
      drains.push_back(Make(kDrain, actor, node, card, request.reason()));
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
      v1::Exclusion release = Make(kRelease, actor, node, card, request.reason());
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
      if (const auto earlier = stored_.find({release.subject(), kRelease});
          earlier != stored_.end()) {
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
      for (const v1::Exclusion* one : Find(name, &card)) {
        // A node that is away may have handed its card to another.
        if (member.control || !places.contains(one)) places[one] = IdentityOf(name, card);
      }
    }
  }
  List all;
  for (const auto& [key, one] : stored_) {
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

Exclusions::List Exclusions::QuarantinesDue(const Fleet::Member& member) const {
  List due;
  for (const v1::Card& card : member.topology.cards()) {
    // Without a name, the quarantine would fall on the card that replaces it.
    if (member.topology.health().empty() || IsNameless(card)) continue;
    const std::vector<const v1::Exclusion*> known = Find(member.name(), &card);
    if (std::ranges::count(known, kQuarantine, &v1::Exclusion::kind) > 0) continue;
    bool first = true;
    for (const v1::HealthProblem& fault : member.topology.health()) {
      const auto forgives = [&](const v1::Exclusion* one) {
        return Forgives(*one, fault, member.clock_offset_ns());
      };
      if (!IsFaultOf(fault, &card) || MayPass(fault) || std::ranges::any_of(known, forgives))
        continue;
      if (std::exchange(first, false))
        due.push_back(Make(kQuarantine, kSystem, member.name(), &card, fault.summary()));
      *due.back().add_faults() = fault;
    }
  }
  return due;
}

void Exclusions::OnDescribed(Fleet::Member& member) {
  if (const absl::Status loaded = shared_ ? Load() : absl::OkStatus(); !loaded.ok())
    LogError(loaded.message());
  Apply(member);
  if (QuarantinesDue(member).empty()) {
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
  const size_t used = std::ranges::count_if(stored_, [](const auto& entry) {
    return entry.second.kind() == kQuarantine && !entry.second.faults().empty();
  });
  const size_t allowed = cap - std::min(cap, used);
  List due;
  std::vector<std::string> newly_over_cap;
  for (const std::string& name : std::exchange(faulty_, {})) {
    const Fleet::Member* member = fleet_.Find(name);
    if (member == nullptr) continue;
    std::ranges::move(QuarantinesDue(*member), std::back_inserter(due));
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

// Why `card`, or else the node itself, is kept out. Turns its forgiven events into notices.
std::string Exclusions::Judge(Fleet::Member& member, const v1::Card* card) const {
  const std::vector<const v1::Exclusion*> known = Find(member.name(), card);
  std::vector<std::string> reasons;
  for (const v1::Exclusion* one : known) {
    if (one->kind() == kRelease) continue;
    reasons.push_back(absl::StrCat(
        one->kind() == kDrain ? "drained by " + one->actor() : std::string("quarantined"),
        one->reason().empty() ? "" : ": ", one->reason()));
  }
  for (v1::HealthProblem& fault : *member.topology.mutable_health()) {
    if (!IsFaultOf(fault, card)) continue;
    const auto release = std::ranges::find_if(known, [&](const v1::Exclusion* one) {
      return Forgives(*one, fault, member.clock_offset_ns());
    });
    if (release != known.end() && !Holds(fault)) {
      fault.set_severity(v1::SEVERITY_NOTICE);
      fault.set_advice(absl::StrCat("none: ", (*release)->actor(), " has undrained it since"));
    } else if (reasons.empty() && (card == nullptr || card->unusable().empty())) {
      reasons.push_back("kept out while its fault lasts: " + fault.summary());
    }
  }
  return absl::StrJoin(reasons, "; ");
}

void Exclusions::Apply(Fleet::Member& member) const {
  member.topology.set_excluded(Judge(member, nullptr));
  member.node.set_excluded(member.topology.excluded());
  uint32_t cards = 0;
  for (v1::Card& card : *member.topology.mutable_cards()) {
    // Even an empty string would be allocated, for each placement to read.
    if (std::string why = Judge(member, &card); why != card.excluded())
      card.set_excluded(std::move(why));
    if (!card.excluded().empty() && !card.withheld()) ++cards;
  }
  member.node.set_excluded_cards(cards);
}

}  // namespace coord
