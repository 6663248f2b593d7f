#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/text/host_list.h"
#include "coordctl/session/session.h"

namespace coord::cli {

// Of `hosts`, or else of all nodes, in natural order. It asks for some at a time: a large cluster's
// would hold up the coordinator, and not fit in a message.
inline absl::StatusOr<v1::ClusterTopology> FetchTopology(Session& session,
                                                         std::vector<std::string> hosts) {
  constexpr size_t kHostsPerCall = 128;
  if (hosts.empty()) {
    ASSIGN_OR_RETURN(const v1::NodeList list, session.Call(rpc::kListNodes, {}));
    for (const v1::Node& node : list.nodes()) hosts.push_back(node.name());
  }
  std::ranges::sort(hosts, NaturalOrder());
  v1::ClusterTopology cluster;
  for (size_t next = 0; next < hosts.size();) {
    v1::GetTopologyRequest request;
    for (const size_t end = std::min(next + kHostsPerCall, hosts.size()); next < end; ++next)
      request.add_hosts(hosts[next]);
    ASSIGN_OR_RETURN(v1::ClusterTopology part, session.Call(rpc::kGetTopology, request));
    for (v1::Topology& node : *part.mutable_nodes()) *cluster.add_nodes() = std::move(node);
  }
  return cluster;
}

}  // namespace coord::cli
