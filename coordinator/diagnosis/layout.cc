#include "coordinator/diagnosis/layout.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "common/ranktable/meshes.h"

namespace coord::diagnosis {

Layout::Layout(std::vector<Host> hosts) : hosts_(std::move(hosts)) {
  for (uint32_t host = 0; host < hosts_.size(); ++host) {
    first_unit_.push_back(host_of_.size());
    host_of_.insert(host_of_.end(), std::max<size_t>(hosts_[host].cards.size(), 1), host);
  }
}

uint32_t Layout::IndexOf(Unit unit) const {
  const Host& host = hosts_[HostOf(unit)];
  return host.cards.empty() ? 0 : host.cards[unit - first_unit_[HostOf(unit)]];
}

Group Layout::UnitsOf(uint32_t host) const {
  Group units(std::max<size_t>(hosts_[host].cards.size(), 1));
  std::iota(units.begin(), units.end(), first_unit_[host]);
  return units;
}

SpeedClass Layout::ClassOf(Unit a, Unit b) const {
  const Host& host = hosts_[HostOf(a)];
  const Unit first = first_unit_[HostOf(a)];
  return {host.model,
          host.links.empty() ? 0 : host.links[(a - first) * host.cards.size() + (b - first)]};
}

std::vector<Group> Layout::Meshes(const Group& units) const {
  std::vector<Group> meshes;
  for (const Unit unit : units) {
    if (meshes.empty() || (hosts_[HostOf(unit)].has_meshes &&
                           !ranktable::InOneMesh(IndexOf(unit), IndexOf(meshes.back()[0])))) {
      meshes.emplace_back();
    }
    meshes.back().push_back(unit);
  }
  return meshes;
}

std::vector<Group> Layout::LegalGroups(const Group& units) const {
  if (units.empty()) return {};
  if (!hosts_[HostOf(units[0])].has_meshes || units.size() == ranktable::kCardsInBothMeshes)
    return {units};
  std::vector<Group> groups = Meshes(units);
  for (Group& group : groups) group.resize(std::bit_floor(group.size()));
  return groups;
}

Group Layout::Join(std::span<const Group* const> parts) const {
  Group joined;
  if (!hosts_[HostOf(parts[0]->front())].has_planes) {
    for (const Group* part : parts) joined.insert(joined.end(), part->begin(), part->end());
    return joined;
  }
  std::map<uint32_t, size_t> hosts_with_index;
  for (const Group* part : parts) {
    for (const Unit unit : *part) ++hosts_with_index[IndexOf(unit)];
  }
  for (const Group* part : parts) {
    Group common = *part;
    std::erase_if(common,
                  [&](Unit unit) { return hosts_with_index[IndexOf(unit)] != parts.size(); });
    if (common.empty()) return {};
    const Group legal = LegalGroups(common)[0];
    joined.insert(joined.end(), legal.begin(), legal.end());
  }
  return joined;
}

}  // namespace coord::diagnosis
