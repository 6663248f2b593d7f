#include "coordinator/placement/seating.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_map.h"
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
    if (++count_ <= kMostNamed) named_.push_back(absl::StrCat(offer.view().name(), ": ", reason()));
  }
  size_t count() const { return count_; }

  std::vector<std::string> Lines(size_t most = kMostNamed) const {
    std::vector<std::string> lines(named_.begin(), named_.begin() + std::min(most, count_));
    if (count_ > most) lines.push_back(absl::StrCat("and ", count_ - most, " more"));
    return lines;
  }

 private:
  static constexpr size_t kMostNamed = 100;

  std::vector<std::string> named_;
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
  uint64_t most = 0;
  for (const auto capacity : {&Offer::capacity, &Offer::capacity_when_idle}) {
    std::vector<uint32_t> capacities;
    capacities.reserve(offers.size());
    for (const Offer* offer : offers) capacities.push_back((offer->*capacity)());
    std::ranges::sort(capacities, std::greater());
    for (size_t nodes = 1; nodes <= capacities.size(); ++nodes) {
      most = std::max(most, nodes * capacities[nodes - 1]);
      if (most >= ranks) return nodes;
    }
  }
  // With no room at all, each node's own reason says more.
  if (most == 0) return 1;
  return absl::FailedPreconditionError(absl::StrCat("the job needs ", Count(ranks, "rank"),
                                                    ", and the nodes that it may use hold at most ",
                                                    most, " when spread evenly"));
}

// Puts neighbours together. First comes the smallest neighbourhood that holds the whole job, and
// failing that the largest ones, so that the job spans few.
void OrderByNeighbourhood(std::vector<Seat>& seats, size_t needed) {
  absl::flat_hash_map<Offer::Neighbourhood, std::vector<Seat>> by_neighbourhood;
  for (Seat& seat : seats) by_neighbourhood[seat.offer->neighbourhood()].push_back(std::move(seat));
  std::vector<std::vector<Seat>*> groups;
  groups.reserve(by_neighbourhood.size());
  for (auto& [key, group] : by_neighbourhood) groups.push_back(&group);
  std::ranges::sort(groups, {}, [needed](const std::vector<Seat>* group) {
    const auto size = static_cast<int64_t>(group->size());
    return std::tuple(group->size() < needed, group->size() < needed ? -size : size,
                      group->front().offer);
  });
  seats.clear();
  for (size_t i = 0; seats.size() < needed; ++i)
    std::ranges::move(*groups[i], std::back_inserter(seats));
  seats.resize(needed);
  // Ranks follow the natural order as far as keeping pods and switches whole allows.
  std::map<int64_t, const Offer*> first_in_pod;
  std::map<Offer::Neighbourhood, const Offer*> first_at_switch;
  std::ranges::sort(seats, {}, &Seat::offer);
  std::vector<std::tuple<const Offer*, const Offer*, size_t>> order;
  for (const Seat& seat : seats) {
    const Offer::Neighbourhood& neighbourhood = seat.offer->neighbourhood();
    order.emplace_back(first_in_pod.try_emplace(neighbourhood.first, seat.offer).first->second,
                       first_at_switch.try_emplace(neighbourhood, seat.offer).first->second,
                       order.size());
  }
  std::ranges::sort(order);
  std::vector<Seat> ordered;
  ordered.reserve(order.size());
  for (const auto& [pod, network_switch, index] : order) ordered.push_back(std::move(seats[index]));
  seats = std::move(ordered);
}

// Seats the job on `offers`, and says in `left_out` why each other one will not do.
absl::StatusOr<std::vector<Seat>> ChooseSeats(const v1::JobSpec& spec, size_t nodes,
                                              const Offers& offers, Refusals& left_out) {
  if (nodes == 0) {
    ASSIGN_OR_RETURN(nodes, FewestNodesFor(spec.ranks(), offers));
  }
  const uint32_t size =
      spec.ranks() > 0 ? (spec.ranks() + nodes - 1) / nodes : spec.ranks_per_node();
  std::vector<Seat> seats;
  size_t possible_later = 0;
  for (const Offer* offer : offers) {
    const absl::StatusOr<uint32_t> ranks = offer->Size(size);
    if (ranks.ok() && offer->LacksFreeCards(*ranks)) {
      left_out.Add(*offer, [&] { return std::string(offer->Fits(*ranks).message()); });
      ++possible_later;
      continue;
    }
    const absl::Status fits = ranks.ok() ? offer->Fits(*ranks) : ranks.status();
    if (fits.ok()) {
      seats.push_back({offer, *ranks});
    } else {
      left_out.Add(*offer, [&] { return fits.message(); });
      possible_later += absl::IsResourceExhausted(fits) ? 1 : 0;
    }
  }
  if (seats.size() < nodes) {
    const std::string message = absl::StrCat(
        "the job needs ", Count(nodes, "node"), ", and ",
        left_out.count() == 0
            ? absl::StrCat("there ", seats.size() == 1 ? "is" : "are", " only ", seats.size())
            : absl::StrCat(seats.size(), " of ", seats.size() + left_out.count(),
                           " can take it:\n  "),
        absl::StrJoin(left_out.Lines(6), "\n  "));
    return seats.size() + possible_later >= nodes ? absl::ResourceExhaustedError(message)
                                                  : absl::FailedPreconditionError(message);
  }
  if (spec.hosts().empty()) OrderByNeighbourhood(seats, nodes);
  seats.resize(nodes);
  // The last nodes take one rank fewer if the ranks do not divide evenly.
  for (size_t i = spec.ranks() % nodes; i > 0 && i < nodes; ++i) --seats[i].ranks;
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
                                          v1::Plan& plan) {
  ASSIGN_OR_RETURN(const size_t nodes, NodeCount(spec, offers.size()));
  std::vector<std::optional<Offer::Kind>> kinds;
  for (const Offer& offer : offers) {
    if (offer.kind() && std::ranges::count(kinds, offer.kind()) == 0) kinds.push_back(offer.kind());
  }
  if (kinds.empty()) kinds.emplace_back();
  absl::Status failure;
  for (const std::optional<Offer::Kind>& kind : kinds) {
    Offers alike;
    Refusals left_out;
    for (const Offer& offer : offers) {
      if (offer.kind() == kind || !offer.kind()) {
        alike.push_back(&offer);
      } else {
        left_out.Add(offer, [&] {
          return absl::StrCat("its cards are ", offer.kind()->Name(), ", not ", kind->Name());
        });
      }
    }
    absl::StatusOr<std::vector<Seat>> seats = ChooseSeats(spec, nodes, alike, left_out);
    if (seats.ok()) {
      for (std::string& line : left_out.Lines()) plan.add_left_out(std::move(line));
      return seats;
    }
    if (failure.ok() || absl::IsResourceExhausted(seats.status())) failure = seats.status();
  }
  return failure;
}

}  // namespace coord
