#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "coordinator/diagnosis/evidence.h"

namespace coord::diagnosis {

// The numbers that stand for kinds, models, switches and links mean nothing but "the same" or not.
struct Host {
  std::vector<uint32_t> cards;  // Indexes, ascending. Empty: its CPUs are tested.
  std::vector<uint32_t> links;  // For each card, its link to each card. Empty: all are alike.
  uint32_t kind = 0;            // Only hosts of one kind can be in a group.
  uint32_t model = 0;
  uint32_t network_switch = 0;
  // Ascend 910A: a group takes 1, 2 or 4 cards from among 0-3 or 4-7, or else all 8.
  bool has_meshes = false;
  // Ascend: a card may be cabled only to the cards of other hosts that have its index.
  bool has_planes = false;
};

// The hardware under test, and the groups that its vendors allow.
class Layout {
 public:
  explicit Layout(std::vector<Host> hosts);

  const std::vector<Host>& hosts() const { return hosts_; }
  size_t size() const { return host_of_.size(); }
  uint32_t HostOf(Unit unit) const { return host_of_[unit]; }
  uint32_t IndexOf(Unit unit) const;  // Of its card; 0 if it has none.
  Group UnitsOf(uint32_t host) const;

  // These take units of one host.
  SpeedClass ClassOf(Unit a, Unit b) const;
  // Within each of the results, any two make a legal pair.
  std::vector<Group> Meshes(const Group& units) const;
  // The fewest legal groups. They may leave some out.
  std::vector<Group> LegalGroups(const Group& units) const;

  // The largest legal group that takes some of each of `parts`, which are legal groups on different
  // hosts. Empty if there is none.
  Group Join(std::span<const Group* const> parts) const;

 private:
  std::vector<Host> hosts_;
  std::vector<Unit> first_unit_;
  std::vector<uint32_t> host_of_;
};

}  // namespace coord::diagnosis
