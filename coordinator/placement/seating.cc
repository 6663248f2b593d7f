#include "coordinator/placement/seating.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "common/text/display.h"

namespace coord {
namespace {

using Offers = std::vector<const Offer*>;

// Why nodes will not do. A plan is stored with its job, so on a large cluster the rest are counted.
class Refusals {
 public:
  template <typename Reason>
  void Add(const Offer& offer, Reason reason) {
    if (++count_ <= kMostNamed) named_.emplace_back(&offer, std::move(reason));
  }
  size_t count() const { return count_; }

  std::vector<std::string> Lines(Commands commands, size_t most = kMostNamed) const {
    std::vector<std::string> lines;
    for (const auto& [offer, reason] : absl::MakeSpan(named_).subspan(0, most))
      lines.push_back(absl::StrCat(offer->view().name(), ": ", reason(commands)));
    if (count_ > most) lines.push_back(absl::StrCat("and ", count_ - most, " more"));
    return lines;
  }

 private:
  static constexpr size_t kMostNamed = 100;

  std::vector<std::pair<const Offer*, std::function<std::string(Commands)>>> named_;
  size_t count_ = 0;
};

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

// The fewest of `offers` that hold `ranks` evenly: now if any do, and else once all is free.
absl::StatusOr<size_t> FewestNodesFor(uint32_t ranks, const Offers& offers) {
  const bool takes_any_number = std::ranges::none_of(offers, &Offer::has_group_rules);
  uint64_t most = 0;
  for (const auto capacity : {&Offer::capacity, &Offer::capacity_when_idle}) {
    std::vector<uint32_t> capacities;
    capacities.reserve(offers.size());
    for (const Offer* offer : offers) capacities.push_back((offer->*capacity)());
    std::ranges::sort(capacities, std::greater());
    for (size_t nodes = 1; nodes <= capacities.size(); ++nodes) {
      // Each takes what the least of them can, and those with more room one rank more.
      const uint64_t least = capacities[nodes - 1];
      const uint64_t roomier =
          std::ranges::lower_bound(capacities, least, std::greater()) - capacities.begin();
      most = std::max(most, nodes * least + (takes_any_number ? roomier : 0));
      if (most >= ranks) return nodes;
    }
  }
  // With no room at all, each node's own reason says more.
  if (most == 0) return 1;
  return absl::FailedPreconditionError(absl::StrCat("the job needs ", Count(ranks, "rank"),
                                                    ", and the nodes that it may use hold at most ",
                                                    most, " when spread evenly"));
}

// Takes out the seats on nodes of `earlier`, and returns them in its order.
std::vector<Seat> TakeKept(std::vector<Seat>& seats, const v1::Plan& earlier) {
  if (earlier.nodes().empty()) return {};
  absl::flat_hash_map<absl::string_view, int> places;
  for (int i = 0; i < earlier.nodes_size(); ++i) places[earlier.nodes(i).name()] = i;
  std::vector<Seat> kept;
  std::vector<Seat> others;
  for (Seat& seat : seats)
    (places.contains(seat.offer->view().name()) ? kept : others).push_back(std::move(seat));
  std::ranges::sort(kept, {},
                    [&](const Seat& seat) { return places.at(seat.offer->view().name()); });
  seats = std::move(others);
  return kept;
}

// Orders `spares` by neighbourhood. First come those of `kept`, then the smallest that has all the
// `needed` nodes, and failing that the largest ones, so that the job spans few.
void OrderByNeighbourhood(std::vector<Seat>& spares, const std::vector<Seat>& kept, size_t needed) {
  absl::flat_hash_set<Offer::Neighbourhood> own_switches;
  absl::flat_hash_set<int64_t> own_pods;
  for (const Seat& seat : kept) {
    own_switches.insert(seat.offer->neighbourhood());
    own_pods.insert(seat.offer->neighbourhood().first);
  }
  absl::flat_hash_map<Offer::Neighbourhood, std::vector<Seat>> by_neighbourhood;
  for (Seat& seat : spares)
    by_neighbourhood[seat.offer->neighbourhood()].push_back(std::move(seat));
  std::vector<std::vector<Seat>*> groups;
  groups.reserve(by_neighbourhood.size());
  for (auto& [key, group] : by_neighbourhood) groups.push_back(&group);
  std::ranges::sort(groups, {}, [&](const std::vector<Seat>* group) {
    const Offer* first = group->front().offer;
    const auto size = static_cast<int64_t>(group->size());
    return std::tuple(!own_switches.contains(first->neighbourhood()),
                      !own_pods.contains(first->neighbourhood().first), group->size() < needed,
                      group->size() < needed ? -size : size, first);
  });
  spares.clear();
  for (std::vector<Seat>* group : groups) std::ranges::move(*group, std::back_inserter(spares));
}

// Keeps the order as far as keeping pods and switches whole allows.
void PutNeighboursTogether(std::vector<Seat>& seats) {
  std::map<int64_t, size_t> first_in_pod;
  std::map<Offer::Neighbourhood, size_t> first_at_switch;
  std::vector<std::tuple<size_t, size_t, size_t>> order;
  for (const Seat& seat : seats) {
    const Offer::Neighbourhood& neighbourhood = seat.offer->neighbourhood();
    order.emplace_back(first_in_pod.try_emplace(neighbourhood.first, order.size()).first->second,
                       first_at_switch.try_emplace(neighbourhood, order.size()).first->second,
                       order.size());
  }
  std::ranges::sort(order);
  std::vector<Seat> ordered;
  ordered.reserve(order.size());
  for (const auto& [pod, network_switch, index] : order) ordered.push_back(std::move(seats[index]));
  seats = std::move(ordered);
}

// Leaves `nodes` of `seats`, in rank order.
void Narrow(std::vector<Seat>& seats, size_t nodes, bool in_order_of_hosts,
            const v1::Plan& earlier) {
  std::vector<Seat> kept = TakeKept(seats, earlier);
  kept.resize(std::min(kept.size(), nodes));
  const size_t needed = nodes - kept.size();
  if (!in_order_of_hosts) OrderByNeighbourhood(seats, kept, needed);
  seats.resize(needed);
  std::ranges::sort(seats, {}, &Seat::offer);
  seats.insert(seats.begin(), kept.begin(), kept.end());
  if (!in_order_of_hosts) return PutNeighboursTogether(seats);
  std::ranges::sort(seats, {}, &Seat::offer);
}

// The kinds of cards that the job may take, best first.
std::vector<std::optional<Offer::Kind>> KindsFor(const std::vector<Offer>& offers,
                                                 const v1::Plan& earlier) {
  if (!earlier.nodes().empty() && !earlier.nodes(0).cards().empty())
    return {Offer::Kind::Of(earlier.nodes(0).cards(0))};
  std::vector<std::optional<Offer::Kind>> kinds;
  for (const Offer& offer : offers) {
    if (offer.kind() && std::ranges::count(kinds, offer.kind()) == 0) kinds.push_back(offer.kind());
  }
  if (kinds.empty()) kinds.emplace_back();
  return kinds;
}

// How a job's ranks are spread over its nodes.
struct Shares {
  uint32_t ranks;      // On a node; 0 if that is up to the node.
  size_t short_nodes;  // So many take one fewer.

  static Shares Of(const v1::JobSpec& spec, size_t nodes) {
    if (spec.ranks() == 0) return {spec.ranks_per_node(), 0};
    const uint32_t ranks = (spec.ranks() + nodes - 1) / nodes;
    return {ranks, ranks * nodes - spec.ranks()};
  }
};

struct OpenSeats {
  std::vector<Seat> now;  // In the offers' order. Any choice of them holds the job.
  size_t once_free = 0;   // How many there could be.
};

OpenSeats FindSeats(const Offers& offers, const Shares& shares, const v1::Plan& earlier,
                    Refusals& left_out) {
  using When = Offer::When;
  const auto leave_out = [&left_out](const Offer* offer, uint32_t ranks) {
    left_out.Add(*offer, std::bind_front(&Offer::WhyNotNow, offer, ranks));
  };
  const uint32_t fewest = shares.ranks - (shares.short_nodes > 0 ? 1 : 0);
  OpenSeats open;
  std::vector<Seat> short_seats;
  size_t only_ever_short = 0;
  for (const Offer* offer : offers) {
    const When when = offer->WhenFits(shares.ranks);
    open.once_free += when != When::kNever ? 1 : 0;
    if (when == When::kNow) {
      open.now.push_back({offer, *offer->Size(shares.ranks)});
      continue;
    }
    const When when_short = shares.short_nodes > 0 ? offer->WhenFits(fewest) : when;
    only_ever_short += when == When::kNever && when_short != When::kNever ? 1 : 0;
    when_short == When::kNow ? short_seats.push_back({offer, fewest}) : leave_out(offer, fewest);
  }
  open.once_free += std::min(only_ever_short, shares.short_nodes);
  if (short_seats.empty()) return open;

  const std::vector<Seat> kept = TakeKept(short_seats, earlier);
  short_seats.insert(short_seats.begin(), kept.begin(), kept.end());
  for (size_t i = 0; i < short_seats.size(); ++i) {
    i < shares.short_nodes ? open.now.push_back(short_seats[i])
                           : leave_out(short_seats[i].offer, shares.ranks);
  }
  std::ranges::sort(open.now, {}, &Seat::offer);
  return open;
}

// Besides the nodes that have room for no more, the last ones take one rank fewer.
void ShortenLast(std::vector<Seat>& seats, const Shares& shares) {
  if (shares.short_nodes == 0) return;
  size_t left = shares.short_nodes - std::ranges::count(seats, shares.ranks - 1, &Seat::ranks);
  for (auto seat = seats.rbegin(); left > 0; ++seat) {
    if (seat->ranks < shares.ranks) continue;
    --seat->ranks;
    --left;
  }
}

// Seats the job on `offers`, and says in `left_out` why each other one will not do.
absl::StatusOr<std::vector<Seat>> ChooseSeats(const v1::JobSpec& spec, size_t nodes,
                                              const Offers& offers, const v1::Plan& earlier,
                                              Refusals& left_out) {
  if (nodes == 0) {
    ASSIGN_OR_RETURN(nodes, FewestNodesFor(spec.ranks(), offers));
  }
  const Shares shares = Shares::Of(spec, nodes);
  OpenSeats open = FindSeats(offers, shares, earlier, left_out);
  std::vector<Seat> seats = std::move(open.now);
  if (seats.size() < nodes) {
    const std::string message = absl::StrCat(
        "the job needs ", Count(nodes, "node"), ", and ",
        left_out.count() == 0
            ? absl::StrCat("there ", seats.size() == 1 ? "is" : "are", " only ", seats.size())
            : absl::StrCat(seats.size(), " of ", seats.size() + left_out.count(),
                           " can take it:\n  "),
        absl::StrJoin(left_out.Lines(Commands::kNamed, 6), "\n  "));
    return open.once_free >= nodes ? absl::ResourceExhaustedError(message)
                                   : absl::FailedPreconditionError(message);
  }
  Narrow(seats, nodes, /*in_order_of_hosts=*/!spec.hosts().empty(), earlier);
  ShortenLast(seats, shares);
  for (Seat& seat : seats) {
    absl::StatusOr<CardList> cards = seat.offer->CardsFor(seat.ranks);
    RETURN_IF_ERROR(WithContext(cards.status(), seat.offer->view().name()));
    seat.cards = *std::move(cards);
  }
  return seats;
}

}  // namespace

// A job's cards are all of one kind: the first, in the nodes' order, on which it fits.
absl::StatusOr<std::vector<Seat>> SeatJob(const v1::JobSpec& spec, const std::vector<Offer>& offers,
                                          const v1::Plan& earlier, v1::Plan& plan) {
  ASSIGN_OR_RETURN(const size_t nodes, NodeCount(spec, offers.size()));
  absl::Status failure;
  for (const std::optional<Offer::Kind>& kind : KindsFor(offers, earlier)) {
    Offers alike;
    Refusals left_out;
    for (const Offer& offer : offers) {
      if (offer.kind() == kind || !offer.kind()) {
        alike.push_back(&offer);
      } else {
        left_out.Add(offer, [&offer, &kind](Commands) {
          return absl::StrCat("its cards are ", offer.kind()->Name(), ", not ", kind->Name());
        });
      }
    }
    absl::StatusOr<std::vector<Seat>> seats = ChooseSeats(spec, nodes, alike, earlier, left_out);
    if (seats.ok()) {
      for (std::string& line : left_out.Lines(Commands::kHidden))
        plan.add_left_out(std::move(line));
      return seats;
    }
    if (failure.ok() || absl::IsResourceExhausted(seats.status())) failure = seats.status();
  }
  return failure;
}

}  // namespace coord
