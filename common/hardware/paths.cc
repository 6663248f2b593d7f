#include "common/hardware/paths.h"

#include <algorithm>
#include <vector>

namespace coord {
namespace {

template <typename Device>
v1::LinkType PathBetween(const v1::Card& a, const Device& b, bool numa_known) {
  const auto& left = a.pci_path();
  const auto& right = b.pci_path();
  if (left.empty() || right.empty()) return v1::LINK_TYPE_UNKNOWN;
  const auto shared =
      std::mismatch(left.begin(), left.end(), right.begin(), right.end()).first - left.begin();
  if (shared == 0) {
    if (!numa_known || !a.has_numa() || !b.has_numa()) return v1::LINK_TYPE_UNKNOWN;
    return a.numa() == b.numa() ? v1::LINK_TYPE_NODE : v1::LINK_TYPE_SYS;
  }
  if (shared == 1) return v1::LINK_TYPE_PHB;
  // Below a switch's upstream port, each of its devices has one more bridge: a downstream port.
  return std::max(left.size(), right.size()) - shared <= 1 ? v1::LINK_TYPE_PIX : v1::LINK_TYPE_PXB;
}

}  // namespace

v1::LinkType PciePath(const v1::Card& a, const v1::Card& b) {
  return PathBetween(a, b, !a.numa_assumed() && !b.numa_assumed());
}

v1::LinkType PciePath(const v1::Card& card, const v1::Nic& nic) {
  return PathBetween(card, nic, !card.numa_assumed());
}

void AssignNearestNics(const std::function<v1::LinkType(int card, int nic)>& path,
                       v1::Topology& topology) {
  const auto is_rdma = [](const v1::Nic& nic) { return !nic.rdma_device().empty(); };
  const bool any_rdma = std::any_of(topology.nics().begin(), topology.nics().end(), is_rdma);
  std::vector<int> users(topology.nics_size());
  for (int card = 0; card < topology.cards_size(); ++card) {
    if (!topology.cards(card).nearest_nic().empty()) continue;
    const auto merit = [&](int nic) { return std::pair(path(card, nic), -users[nic]); };
    int best = -1;
    for (int nic = 0; nic < topology.nics_size(); ++nic) {
      if (is_rdma(topology.nics(nic)) != any_rdma) continue;
      if (path(card, nic) == v1::LINK_TYPE_UNKNOWN) continue;
      if (best < 0 || merit(nic) > merit(best)) best = nic;
    }
    if (best < 0) continue;
    ++users[best];
    topology.mutable_cards(card)->set_nearest_nic(topology.nics(best).name());
  }
}

}  // namespace coord
