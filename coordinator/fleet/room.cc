#include "coordinator/fleet/room.h"

#include <algorithm>

namespace coord {
namespace {

// A retry may look at every node, and a large cluster changes all the time. So waiters rest for
// this many times as long as they have taken, and the loop has most of its time for other work.
constexpr int kRestPerRetry = 4;
constexpr std::chrono::seconds kLongestRest(1);
// A round of retries that takes longer than this goes on after a rest.
constexpr std::chrono::milliseconds kLongestTurn(50);

Room::Holdings HoldingsOf(const v1::Job& job) {
  Room::Holdings holdings(job.plan().nodes_size());
  for (const v1::NodePlan& node : job.plan().nodes()) {
    Room::Holding& holding = holdings[node.name()];
    holding.slot = job.plan().slot();
    for (const v1::RankPlan& rank : node.ranks()) {
      for (const uint32_t card : rank.cards()) {
        holding.cards[card] =
            job.id() == 0 ? "a test" : absl::StrCat("job ", job.id(), " rank ", rank.rank());
      }
    }
  }
  return holdings;
}

void Hold(const Room::Holding& holding, NodeView& view) {
  view.holders.insert(holding.cards.begin(), holding.cards.end());
  if (holding.slot) view.slots.push_back(*holding.slot);
}

// Slurm may number the cards of each allocation from 0, so two jobs can hold different "card 0"s.
bool IsAnotherCard(const v1::Card& theirs, const v1::Topology& here) {
  const auto ours = std::ranges::find(here.cards(), theirs.index(), &v1::Card::index);
  return ours != here.cards().end() && !theirs.bus_id().empty() && !ours->bus_id().empty() &&
         theirs.bus_id() != ours->bus_id();
}

}  // namespace

Room::Reservation::Reservation(Room& room, Holdings holdings)
    : room_(room), holdings_(std::move(holdings)) {
  for (const auto& [node, holding] : holdings_) room_.reservations_[node].push_back(this);
}

Room::Reservation::Reservation(Room& room, const v1::Job& job)
    : Reservation(room, HoldingsOf(job)) {}

Room::Reservation::~Reservation() {
  for (const auto& [node, holding] : holdings_) {
    const auto on_node = room_.reservations_.find(node);
    std::erase(on_node->second, this);
    if (on_node->second.empty()) room_.reservations_.erase(on_node);
  }
  room_.OnChanged();
}

Room::Waiter::Waiter(Room& room, Callback retry) : room_(room), ticket_(room.next_ticket_++) {
  room_.waiters_[ticket_] = std::move(retry);
}

Room::Room(EventLoop& loop, Store& store, Fleet& fleet, std::string tether)
    : store_(store),
      fleet_(fleet),
      tether_(std::move(tether)),
      wake_timer_(loop, [this] { WakeWaiters(); }) {}

absl::StatusOr<std::vector<NodeView>> Room::View(absl::Span<const std::string> hosts,
                                                 const Reservation* own) {
  std::vector<NodeView> cluster;
  cluster.reserve(hosts.empty() ? fleet_.members().size() : hosts.size());
  if (hosts.empty()) {
    for (const auto& [name, member] : fleet_.members()) cluster.push_back(ViewOf(member, own));
  }
  for (const std::string& name : hosts) {
    ASSIGN_OR_RETURN(const Fleet::Member* member, fleet_.Get(name));
    cluster.push_back(ViewOf(*member, own));
  }
  if (!tether_.empty()) RETURN_IF_ERROR(AddOtherTethers(cluster));
  return cluster;
}

NodeView Room::ViewOf(const Fleet::Member& member, const Reservation* own) const {
  NodeView view{&member.node, &member.topology};
  if (const auto on_node = reservations_.find(member.name()); on_node != reservations_.end()) {
    for (const Reservation* reservation : on_node->second) {
      if (reservation != own) Hold(reservation->holdings_.at(member.name()), view);
    }
  }
  for (const auto& [run_id, cards] : member.stray_cards) {
    for (const uint32_t card : cards) view.holders.emplace(card, "a job that is being killed");
  }
  return view;
}

absl::Status Room::AddOtherTethers(std::vector<NodeView>& cluster) {
  absl::flat_hash_map<absl::string_view, NodeView*> by_name;
  for (NodeView& view : cluster) by_name[view.name()] = &view;
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store_.ActiveJobs());
  for (const v1::Job& job : jobs) {
    if (job.tether() == tether_) continue;
    Holdings holdings = HoldingsOf(job);
    for (const v1::NodePlan& node : job.plan().nodes()) {
      const auto view = by_name.find(node.name());
      if (view == by_name.end()) continue;
      Holding& holding = holdings[node.name()];
      for (const v1::Card& card : node.cards()) {
        if (IsAnotherCard(card, *view->second->topology)) holding.cards.erase(card.index());
      }
      Hold(holding, *view->second);
    }
  }
  return absl::OkStatus();
}

void Room::OnChanged() {
  has_changed_ = true;
  if (waiters_.empty() || wake_timer_.pending()) return;
  wake_timer_.Start(absl::FromChrono(next_wake_ - std::chrono::steady_clock::now()));
}

// A change does not cut a round short, or on a busy cluster the youngest would never be tried.
void Room::WakeWaiters() {
  const auto began = std::chrono::steady_clock::now();
  if (next_in_round_ == round_end_) {
    has_changed_ = false;
    next_in_round_ = 0;
    round_end_ = next_ticket_;
  }
  auto now = began;
  for (; next_in_round_ < round_end_ && now - began < kLongestTurn;
       now = std::chrono::steady_clock::now()) {
    const auto next = waiters_.lower_bound(next_in_round_);
    if (next == waiters_.end() || next->first >= round_end_) {
      next_in_round_ = round_end_;
    } else {
      next_in_round_ = next->first + 1;
      const Callback retry = next->second;
      retry();
    }
  }
  next_wake_ =
      now + std::min<std::chrono::nanoseconds>((now - began) * kRestPerRetry, kLongestRest);
  if (has_changed_ || next_in_round_ < round_end_)
    wake_timer_.Start(absl::FromChrono(next_wake_ - now));
}

}  // namespace coord
