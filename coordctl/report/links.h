// What the topology views call the links between cards.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

// Links are drawn pair by pair, so a host with more cards than this is shown without them.
inline constexpr int kMostCardsWithLinks = 128;

struct LinkKind {
  v1::LinkType type;
  const char* label;  // At most four letters, so that 16 cards fit in 100 columns.
  const char* meaning;
};

// Fastest first.
inline constexpr LinkKind kLinkKinds[] = {
    {v1::LINK_TYPE_SIO, "SIO", "between the chips of one board"},
    {v1::LINK_TYPE_HCCS, "HCCS", "a direct HCCS link"},
    {v1::LINK_TYPE_HCCS_SW, "HSW", "HCCS through a switch (HCCS_SW)"},
    {v1::LINK_TYPE_XGMI, "XGMI", "Infinity Fabric"},
    {v1::LINK_TYPE_NVLINK, "NV", "NVLink (NV2 is two bonded links)"},
    {v1::LINK_TYPE_PIX, "PIX", "PCIe, through one switch"},
    {v1::LINK_TYPE_PXB, "PXB", "PCIe, through several switches"},
    {v1::LINK_TYPE_PHB, "PHB", "PCIe, through one host bridge"},
    {v1::LINK_TYPE_NODE, "NODE", "PCIe, across the host bridges of one NUMA node"},
    {v1::LINK_TYPE_SYS, "SYS", "PCIe, across NUMA nodes"},
    {v1::LINK_TYPE_UNKNOWN, "?", "unknown"},
};

inline const LinkKind& KindOf(const v1::Link& link) {
  return *std::find_if(std::begin(kLinkKinds), std::end(kLinkKinds) - 1,
                       [&](const LinkKind& kind) { return kind.type == link.type(); });
}

// "NV18", "HCCS", "?".
inline std::string LinkLabel(const v1::Link& link) {
  const bool counted = link.type() == v1::LINK_TYPE_NVLINK && link.has_lanes();
  return absl::StrCat(KindOf(link).label, counted ? absl::StrCat(link.lanes()) : "");
}

// A host's links by pair of cards. It points into the host.
class LinkIndex {
 public:
  explicit LinkIndex(const v1::Topology& host) {
    for (const v1::Link& link : host.links()) links_[std::minmax({link.a(), link.b()})] = &link;
  }

  // A pair that is not listed gets a link of unknown type.
  const v1::Link& Between(uint32_t a, uint32_t b) const {
    const auto found = links_.find(std::minmax({a, b}));
    return found == links_.end() ? v1::Link::default_instance() : *found->second;
  }

 private:
  std::map<std::pair<uint32_t, uint32_t>, const v1::Link*> links_;
};

}  // namespace coord
