#include "coordinator/placement/binding.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord {
namespace {

IndexList Cpus(const std::string& list) { return ParseIndexList(list).value_or(IndexList()); }

IndexList Intersection(const IndexList& a, const IndexList& b) {
  IndexList both;
  std::ranges::set_intersection(a, b, std::back_inserter(both));
  return both;
}

void AddTo(IndexList& set, const IndexList& more) {
  IndexList either;
  std::ranges::set_union(set, more, std::back_inserter(either));
  set = std::move(either);
}

// The part of a host that its agent may use.
struct Host {
  explicit Host(const v1::Topology& topology) : allowed(Cpus(topology.allowed_cpus())) {
    for (const std::string& core : topology.cores()) {
      IndexList all = Cpus(core);
      const size_t threads = all.size();
      std::erase_if(all,
                    [this](uint32_t cpu) { return !std::ranges::binary_search(allowed, cpu); });
      restricted = restricted || all.size() < threads;
      if (!all.empty()) cores.push_back(std::move(all));
    }
    if (cores.empty()) {
      for (const uint32_t cpu : allowed) cores.push_back({cpu});
    }
    for (const v1::NumaNode& node : topology.numa()) {
      IndexList cpus = Intersection(Cpus(node.cpus()), allowed);
      if (!cpus.empty()) numa[node.id()] = std::move(cpus);
    }
  }

  IndexList allowed;
  bool restricted = false;
  std::vector<IndexList> cores;
  std::map<uint32_t, IndexList> numa;
};

// Gives each claimant, which names the CPUs that it is near, a run of those cores for itself.
// Where that would leave one with nothing, all that are near the same CPUs get an empty share.
std::vector<IndexList> DivideCores(const std::vector<IndexList>& cores,
                                   const std::vector<IndexList>& nearby) {
  std::map<std::vector<size_t>, std::vector<const IndexList*>> by_claimants;
  for (const IndexList& core : cores) {
    std::vector<size_t> claimants;
    for (size_t i = 0; i < nearby.size(); ++i) {
      if (std::ranges::binary_search(nearby[i], core[0])) claimants.push_back(i);
    }
    if (!claimants.empty()) by_claimants[claimants].push_back(&core);
  }
  // The least contested cores go first, so that the others can even the shares out.
  std::vector<std::pair<std::vector<size_t>, std::vector<const IndexList*>>> groups(
      by_claimants.begin(), by_claimants.end());
  std::ranges::stable_sort(groups, {}, [](const auto& group) { return group.first.size(); });

  std::vector<IndexList> shares(nearby.size());
  std::vector<size_t> totals(nearby.size());
  for (const auto& [claimants, contested] : groups) {
    std::vector<size_t> owners;
    for (size_t i = 0; i < contested.size(); ++i) {
      ++totals[owners.emplace_back(
          std::ranges::min(claimants, {}, [&](size_t c) { return totals[c]; }))];
    }
    std::ranges::sort(owners);
    for (size_t i = 0; i < contested.size(); ++i) AddTo(shares[owners[i]], *contested[i]);
  }
  for (size_t starved = 0; starved < nearby.size(); ++starved) {
    if (totals[starved] > 0) continue;
    for (size_t i = 0; i < nearby.size(); ++i) {
      if (nearby[i] == nearby[starved]) shares[i].clear();
    }
  }
  return shares;
}

// All that Host and Binder read.
std::string KindOf(const v1::Topology& topology, const v1::NodePlan& node) {
  std::string kind = topology.allowed_cpus();
  for (const std::string& core : topology.cores()) (kind += ' ') += core;
  for (const v1::NumaNode& numa : topology.numa())
    absl::StrAppend(&kind, "\nnuma ", numa.id(), " ", numa.cpus());
  for (const v1::Card& card : topology.cards()) {
    absl::StrAppend(&kind, "\ncard ", card.index(), card.withheld() ? "w " : " ",
                    card.has_numa() ? int64_t{card.numa()} : -1, card.numa_assumed() ? "? " : " ",
                    card.cpus());
  }
  for (const v1::RankPlan& rank : node.ranks()) {
    kind += "\nrank";
    for (const uint32_t card : rank.cards()) absl::StrAppend(&kind, " ", card);
  }
  return kind;
}

// The CPUs of each rank.
class Binder {
 public:
  Binder(const v1::Topology& topology, const v1::NodePlan& node)
      : topology_(topology), node_(node), host_(topology) {}

  std::vector<IndexList> NearCards(bool whole_numa_node) {
    std::vector<const v1::Card*> cards;
    std::vector<IndexList> nearby;
    for (const v1::Card& card : topology_.cards()) {
      // The cores of another container's cards have been kept from us already.
      if (card.withheld() && host_.restricted) continue;
      cards.push_back(&card);
      const bool by_numa = whole_numa_node && card.has_numa() && host_.numa.contains(card.numa());
      nearby.push_back(by_numa ? host_.numa.at(card.numa())
                               : Intersection(Cpus(card.cpus()), host_.allowed));
    }
    std::vector<IndexList> usable = nearby;
    std::ranges::replace(usable, IndexList(), host_.allowed);
    const std::vector<IndexList> shares =
        whole_numa_node ? usable : DivideCores(host_.cores, usable);

    std::vector<IndexList> ranks;
    for (const v1::RankPlan& rank : node_.ranks()) {
      IndexList& cpus = ranks.emplace_back();
      for (const uint32_t index : rank.cards()) {
        const size_t i = std::ranges::find(cards, index, &v1::Card::index) - cards.begin();
        AddTo(cpus, shares[i].empty() ? usable[i] : shares[i]);
        if (shares[i].empty())
          notes_.insert("cores are too few for one each, so ranks share those near their cards");
        if (nearby[i].empty())
          notes_.insert("the agent may use no CPU that is known to be near some cards");
        if (cards[i]->numa_assumed()) notes_.insert("which NUMA node the cards are on is assumed");
      }
    }
    return ranks;
  }

  std::vector<IndexList> WithoutCards(bool whole_numa_node) {
    const size_t count = node_.ranks_size();
    std::vector<IndexList> ranks(count, host_.allowed);
    if (!whole_numa_node && count <= host_.cores.size()) return DivideCores(host_.cores, ranks);
    if (!whole_numa_node)
      notes_.insert("cores are too few for one each, so ranks share their NUMA node's");
    for (size_t i = 0; i < count && !host_.numa.empty(); ++i) {
      ranks[i] = std::next(host_.numa.begin(), i * host_.numa.size() / count)->second;
    }
    return ranks;
  }

  absl::StatusOr<std::vector<IndexList>> FromLists(const v1::JobSpec& spec) const {
    if (spec.bind_lists_size() != 1 && spec.bind_lists_size() < node_.ranks_size()) {
      return absl::FailedPreconditionError(
          absl::StrCat("--bind has ", Count(spec.bind_lists_size(), "list"), " for ",
                       Count(node_.ranks_size(), "rank"), "; give one for each, or one for all"));
    }
    std::vector<IndexList> ranks;
    for (int i = 0; i < node_.ranks_size(); ++i) {
      const std::string& list = spec.bind_lists(spec.bind_lists_size() == 1 ? 0 : i);
      ASSIGN_OR_RETURN(ranks.emplace_back(), ParseIndexList(list));
      if (ranks.back().empty() || !std::ranges::includes(host_.allowed, ranks.back())) {
        return absl::FailedPreconditionError(absl::StrCat(
            "--bind ", list, " does not fit: the agent may use CPUs ", topology_.allowed_cpus()));
      }
    }
    return ranks;
  }

  const Host& host() const { return host_; }
  const std::set<std::string>& notes() const { return notes_; }

 private:
  const v1::Topology& topology_;
  const v1::NodePlan& node_;
  const Host host_;
  std::set<std::string> notes_;
};

absl::Status BindRanks(const v1::JobSpec& spec, const v1::Topology& topology, v1::NodePlan& node) {
  const bool has_cards = !node.cards().empty();
  Binder binder(topology, node);
  const bool whole_numa_node = spec.bind() == v1::BIND_MODE_NUMA;
  std::vector<IndexList> cpus;
  if (spec.bind() == v1::BIND_MODE_LISTS) {
    ASSIGN_OR_RETURN(cpus, binder.FromLists(spec));
  } else {
    cpus = has_cards ? binder.NearCards(whole_numa_node) : binder.WithoutCards(whole_numa_node);
  }
  for (int i = 0; i < node.ranks_size(); ++i) {
    v1::RankPlan& rank = *node.mutable_ranks(i);
    rank.set_cpus(FormatIndexList(cpus[i]));
    for (const auto& [id, numa_cpus] : binder.host().numa) {
      if (!Intersection(numa_cpus, cpus[i]).empty()) rank.add_numa(id);
    }
  }
  node.mutable_notes()->Add(binder.notes().begin(), binder.notes().end());
  return absl::OkStatus();
}

}  // namespace

absl::Status Binding::Bind(const v1::Topology& topology, v1::NodePlan& node) {
  if (spec_.bind() == v1::BIND_MODE_NONE ||
      (spec_.bind() == v1::BIND_MODE_UNSPECIFIED && node.cards().empty())) {
    return absl::OkStatus();
  }
  const v1::NodePlan*& alike = by_kind_[KindOf(topology, node)];
  if (alike == nullptr) {
    RETURN_IF_ERROR(BindRanks(spec_, topology, node));
    alike = &node;
    return absl::OkStatus();
  }
  for (int i = 0; i < node.ranks_size(); ++i) {
    node.mutable_ranks(i)->set_cpus(alike->ranks(i).cpus());
    *node.mutable_ranks(i)->mutable_numa() = alike->ranks(i).numa();
  }
  *node.mutable_notes() = alike->notes();
  return absl::OkStatus();
}

}  // namespace coord
