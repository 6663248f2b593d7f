#include "common/hardware/merge.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "common/hardware/identity.h"
#include "common/hardware/paths.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord {
namespace {

IndexList Cpus(absl::string_view list) { return ParseIndexList(list).value_or(IndexList()); }

IndexList Common(const IndexList& a, const IndexList& b) {
  IndexList both;
  std::ranges::set_intersection(a, b, std::back_inserter(both));
  return both;
}

IndexList Union(const IndexList& a, const IndexList& b) {
  IndexList either;
  std::ranges::set_union(a, b, std::back_inserter(either));
  return either;
}

class Merger {
 public:
  explicit Merger(const HostPictures& pictures) : pictures_(pictures) {}

  MergedHost Merge() {
    AddCpus();
    for (const Picture& driver : pictures_.drivers) AddDriver(driver);
    AddUnclaimedCards();
    AddLinks(bus(), bus_indexes_);
    std::sort(host_.mutable_cards()->begin(), host_.mutable_cards()->end(),
              [](const v1::Card& a, const v1::Card& b) { return a.index() < b.index(); });
    if (host_.numa().empty()) InferNodesFromCards();
    PlaceCards();
    AddPcieLinks();
    for (const auto& [ends, link] : links_) *host_.add_links() = link;
    AssignNearestNics(
        [&](int card, int nic) { return PciePath(host_.cards(card), host_.nics(nic)); }, host_);
    return {std::move(host_), std::move(contradictions_)};
  }

 private:
  using Indexes = std::map<uint32_t, uint32_t>;  // From a picture's card indexes to the host's.

  const v1::Topology& bus() const { return pictures_.bus.topology; }

  void Contradict(const Picture& one, const Picture& other, absl::string_view how) {
    contradictions_.push_back(absl::StrCat(one.source, " contradicts ", other.source, ": ", how));
  }

  const Picture& CpuSource() const { return bus().numa().empty() ? pictures_.cpus : pictures_.bus; }

  void AddCpus() {
    const v1::Topology& lscpu = pictures_.cpus.topology;
    host_ = lscpu;
    if (!bus().numa().empty()) {
      host_.clear_numa();
      host_.clear_cores();
    }
    host_.MergeFrom(bus());
    host_.clear_cards();
    host_.clear_links();
    for (const v1::NumaNode& node : host_.numa()) nodes_[node.id()] = Cpus(node.cpus());
    if (lscpu.numa().empty()) return;
    // hwloc may have been confined to part of the host.
    std::map<uint32_t, IndexList> whole;
    for (const v1::NumaNode& node : lscpu.numa()) whole[node.id()] = Cpus(node.cpus());
    for (const auto& [id, cpus] : nodes_) {
      if (std::ranges::includes(whole[id], cpus)) continue;
      Contradict(pictures_.cpus, pictures_.bus, absl::StrCat("NUMA node ", id, " has other CPUs"));
    }
  }

  // Keeps `card`'s index unless another vendor's card has it.
  uint32_t AddCard(v1::Card card) {
    if (taken_.contains(card.index())) card.set_index(0);
    while (!taken_.insert(card.index()).second) card.set_index(card.index() + 1);
    return (*host_.add_cards() = std::move(card)).index();
  }

  // The bus's view of each of a driver's cards, or null.
  std::vector<const v1::Card*> FindOnBus(const Picture& driver) {
    const auto& cards = driver.topology.cards();
    const v1::Vendor vendor = cards[0].vendor();
    std::vector<const v1::Card*> found(cards.size());
    std::vector<const v1::Card*> spare;
    for (const v1::Card& seen : bus().cards()) {
      if (seen.vendor() != vendor) continue;
      spare.push_back(&seen);
      for (int i = 0; i < cards.size(); ++i) {
        if (seen.bus_id().empty() || cards[i].bus_id() != seen.bus_id()) continue;
        found[i] = &seen;
        std::erase(spare, &seen);
      }
    }
    const bool bus_was_scanned = !bus().cards().empty() || !bus().nics().empty();
    std::vector<int> nameless;
    for (int i = 0; i < cards.size(); ++i) {
      if (cards[i].bus_id().empty()) {
        nameless.push_back(i);
      } else if (found[i] == nullptr && bus_was_scanned) {
        Contradict(driver, pictures_.bus,
                   absl::StrCat("only it has a card at ", cards[i].bus_id()));
      }
    }
    if (!nameless.empty() && nameless.size() != spare.size() && bus_was_scanned) {
      Contradict(driver, pictures_.bus,
                 absl::StrCat("it has ", Count(nameless.size(), "card"), " where the bus has ",
                              spare.size()));
    }
    if (nameless.size() < spare.size()) return found;
    // The cards without an address are the spare ones. Only NVML numbers them in the bus's order.
    const bool in_order =
        nameless.size() == spare.size() && (vendor == v1::VENDOR_NVIDIA || spare.size() == 1);
    for (size_t i = 0; i < spare.size(); ++i) {
      claimed_.insert(spare[i]);
      if (in_order) found[nameless[i]] = spare[i];
    }
    return found;
  }

  void AddDriver(const Picture& driver) {
    host_.mutable_problems()->MergeFrom(driver.topology.problems());
    if (driver.topology.cards().empty()) return;
    driver_of_[driver.topology.cards(0).vendor()] = &driver;
    std::map<std::string, std::string> nic_names = AddNics(driver.topology);
    const std::vector<const v1::Card*> on_bus = FindOnBus(driver);
    Indexes indexes;
    for (int i = 0; i < driver.topology.cards_size(); ++i) {
      v1::Card card = driver.topology.cards(i);
      card.set_nearest_nic(nic_names[card.nearest_nic()]);
      CheckAffinity(driver, card);
      if (on_bus[i] != nullptr) AddBusFacts(driver, *on_bus[i], card);
      const uint32_t index = indexes[card.index()] = AddCard(card);
      if (on_bus[i] != nullptr) bus_indexes_.emplace(on_bus[i]->index(), index);
    }
    AddLinks(driver.topology, indexes);
    for (v1::HealthProblem problem : driver.topology.health()) {
      problem.mutable_card()->set_index(indexes.at(problem.card().index()));
      *host_.add_health() = std::move(problem);
    }
  }

  // Gives the host's name for each of the picture's NICs.
  std::map<std::string, std::string> AddNics(const v1::Topology& picture) {
    std::map<std::string, std::string> names;
    for (const v1::Nic& nic : picture.nics()) {
      const auto same = std::find_if(bus().nics().begin(), bus().nics().end(),
                                     [&](const auto& n) { return n.rdma_device() == nic.name(); });
      if (same == bus().nics().end()) *host_.add_nics() = nic;
      names[nic.name()] = same == bus().nics().end() ? nic.name() : same->name();
    }
    return names;
  }

  // Drops an affinity that the host's NUMA nodes do not have.
  void CheckAffinity(const Picture& driver, v1::Card& card) {
    if (nodes_.empty()) return;
    IndexList known;
    for (const auto& [id, cpus] : nodes_) {
      if (!card.has_numa() || card.numa() == id) known = Union(known, cpus);
    }
    const IndexList near = Cpus(card.cpus());
    const bool confined = &CpuSource() == &pictures_.bus;  // hwloc may lack some CPUs.
    if (confined ? near.empty() || !Common(known, near).empty()
                 : std::ranges::includes(known, near)) {
      return;
    }
    Contradict(driver, CpuSource(),
               absl::StrCat("card ", card.index(), " is near CPUs ", card.cpus(), ", but ",
                            card.has_numa() ? "its NUMA node" : "the host", " has ",
                            known.empty() ? "none" : FormatIndexList(known)));
    card.clear_cpus();
    card.clear_numa();
  }

  void AddBusFacts(const Picture& driver, const v1::Card& seen, v1::Card& card) {
    claimed_.insert(&seen);
    if (const absl::Status same = FillIn(card, seen); !same.ok()) {
      Contradict(driver, pictures_.bus, absl::StrCat("card ", card.index(), ": ", same.message()));
    }
    if (seen.has_numa()) {
      card.set_numa(seen.numa());
      card.set_cpus(seen.cpus());
    }
  }

  void AddUnclaimedCards() {
    for (const v1::Card& seen : bus().cards()) {
      if (claimed_.contains(&seen)) continue;
      v1::Card card = seen;
      if (pictures_.every_driver_asked) {
        card.set_unusable(kOnlyOnTheBus);
        card.set_withheld(true);
      } else if (driver_of_.contains(card.vendor())) {
        card.set_unusable(
            absl::StrCat("it is on the PCI bus, but not in ", driver_of_[card.vendor()]->source));
      }
      bus_indexes_[seen.index()] = AddCard(std::move(card));
    }
  }

  // The first to describe a link wins; a later one may add its speed.
  void AddLinks(const v1::Topology& picture, const Indexes& indexes) {
    for (v1::Link link : picture.links()) {
      if (!indexes.contains(link.a()) || !indexes.contains(link.b())) continue;
      const auto [a, b] = std::minmax(indexes.at(link.a()), indexes.at(link.b()));
      link.set_a(a);
      link.set_b(b);
      v1::Link& known = links_.try_emplace({a, b}, link).first->second;
      if (known.type() != link.type()) continue;
      link.MergeFrom(known);
      known = link;
    }
  }

  // nvidia-smi names the nodes that have cards.
  void InferNodesFromCards() {
    for (const v1::Card& card : host_.cards()) {
      if (card.has_numa()) nodes_[card.numa()] = Union(nodes_[card.numa()], Cpus(card.cpus()));
    }
    for (const auto& [id, cpus] : nodes_) {
      v1::NumaNode& node = *host_.add_numa();
      node.set_id(id);
      node.set_cpus(FormatIndexList(cpus));
    }
  }

  // The nodes that hold any of `cpus`; for no CPUs, all that have some.
  IndexList NodesWith(const IndexList& cpus) const {
    IndexList ids;
    for (const auto& [id, own] : nodes_) {
      if (!(cpus.empty() ? own : Common(own, cpus)).empty()) ids.push_back(id);
    }
    return ids;
  }

  void PlaceCards() {
    const IndexList allowed = NodesWith(Cpus(host_.allowed_cpus()));
    std::map<IndexList, std::vector<v1::Card*>> unplaced;  // By the nodes that they may be on.
    for (v1::Card& card : *host_.mutable_cards()) {
      const IndexList nodes =
          card.has_numa() ? IndexList{card.numa()} : NodesWith(Cpus(card.cpus()));
      if (nodes.size() == 1) {
        card.set_numa(nodes[0]);
        if (card.cpus().empty()) card.set_cpus(FormatIndexList(nodes_[nodes[0]]));
      } else if (!nodes.empty()) {
        const IndexList usable = Common(nodes, allowed);
        unplaced[usable.empty() ? nodes : usable].push_back(&card);
      }
    }
    for (const auto& [nodes, cards] : unplaced) {
      for (size_t i = 0; i < cards.size(); ++i) {
        const uint32_t node = nodes[i * nodes.size() / cards.size()];
        cards[i]->set_numa(node);
        cards[i]->set_cpus(FormatIndexList(nodes_[node]));
        cards[i]->set_numa_assumed(true);
      }
    }
  }

  void AddPcieLinks() {
    std::set<v1::Vendor> described;
    std::set<v1::Vendor> pcie_only;
    const auto& cards = host_.cards();
    for (auto a = cards.begin(); a != cards.end(); ++a) {
      for (auto b = a + 1; b != cards.end(); ++b) {
        if (links_.contains({a->index(), b->index()})) {
          described.insert(a->vendor());
          continue;
        }
        const v1::LinkType type = PciePath(*a, *b);
        if (type == v1::LINK_TYPE_UNKNOWN) continue;
        v1::Link& link = links_[{a->index(), b->index()}];
        link.set_a(a->index());
        link.set_b(b->index());
        link.set_type(type);
        if (a->vendor() == b->vendor() && a->unusable().empty() && b->unusable().empty()) {
          pcie_only.insert(a->vendor());
        }
      }
    }
    for (const v1::Vendor vendor : pcie_only) {
      if (described.contains(vendor)) continue;
      host_.add_problems(absl::StrCat("the links between ", VendorName(vendor),
                                      " cards are their PCIe paths; whether they also have direct "
                                      "links is unknown"));
    }
  }

  const HostPictures& pictures_;
  v1::Topology host_;
  std::vector<std::string> contradictions_;
  std::map<uint32_t, IndexList> nodes_;
  std::map<std::pair<uint32_t, uint32_t>, v1::Link> links_;
  std::map<v1::Vendor, const Picture*> driver_of_;
  std::set<uint32_t> taken_;
  std::set<const v1::Card*> claimed_;  // The bus's cards that a driver reports.
  Indexes bus_indexes_;
};

}  // namespace

MergedHost MergePictures(const HostPictures& pictures) { return Merger(pictures).Merge(); }

}  // namespace coord
