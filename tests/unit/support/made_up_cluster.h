// Made-up hosts, for the tests and the benchmark of placement.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "coordinator/placement/node_view.h"

namespace coord::test {

struct HostShape {
  uint32_t cards = 8;
  uint32_t numa_nodes = 2;
  uint32_t cores_per_numa_node = 24;
};

// Cards are spread over the NUMA nodes and all joined by NVLink. Core i has CPUs 2i and 2i + 1.
inline v1::Topology MadeUpHost(const HostShape& shape = {}) {
  v1::Topology host;
  const uint32_t cpus_per_node = 2 * shape.cores_per_numa_node;
  const auto range = [](uint32_t first, uint32_t count) {
    return absl::StrCat(first, "-", first + count - 1);
  };
  host.set_allowed_cpus(range(0, shape.numa_nodes * cpus_per_node));
  for (uint32_t cpu = 0; cpu < shape.numa_nodes * cpus_per_node; cpu += 2)
    host.add_cores(range(cpu, 2));
  for (uint32_t id = 0; id < shape.numa_nodes; ++id) {
    v1::NumaNode& node = *host.add_numa();
    node.set_id(id);
    node.set_cpus(range(id * cpus_per_node, cpus_per_node));
  }
  for (uint32_t index = 0; index < shape.cards; ++index) {
    v1::Card& card = *host.add_cards();
    card.set_index(index);
    card.set_vendor(v1::VENDOR_NVIDIA);
    card.set_uuid(absl::StrCat("GPU-", index));
    card.set_numa(index * shape.numa_nodes / shape.cards);
    card.set_cpus(host.numa(static_cast<int>(card.numa())).cpus());
    for (uint32_t other = index + 1; other < shape.cards; ++other) {
      v1::Link& link = *host.add_links();
      link.set_a(index);
      link.set_b(other);
      link.set_type(v1::LINK_TYPE_NVLINK);
    }
  }
  return host;
}

// Nodes n1, n2, and so on.
class MadeUpCluster {
 public:
  v1::Topology& Add(v1::Topology topology = MadeUpHost()) {
    v1::Node& node = nodes_.emplace_back();
    node.set_name(absl::StrCat("n", nodes_.size()));
    node.set_state(v1::NODE_STATE_READY);
    node.mutable_info()->mutable_preferred()->set_address("10.0.0.1");
    views.push_back({&node, &topologies_.emplace_back(std::move(topology))});
    return topologies_.back();
  }
  v1::Node& node(size_t index) { return nodes_[index]; }

  std::vector<NodeView> views;

 private:
  std::deque<v1::Node> nodes_;
  std::deque<v1::Topology> topologies_;
};

}  // namespace coord::test
