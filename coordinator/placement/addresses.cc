#include "coordinator/placement/addresses.h"

#include <algorithm>

#include "common/net/address.h"

namespace coord {
namespace {

// Not so for agents that reach the coordinator through tunnels, though they too come from loopback.
bool SameHost(const v1::NodeInfo& a, const v1::NodeInfo& b) {
  const auto is_shared = [&b](const v1::NetworkAddress& address) {
    return std::ranges::count(b.addresses(), address.address(), &v1::NetworkAddress::address) > 0;
  };
  // Temporary IPv6 addresses come and go between two agents' starts.
  return std::ranges::all_of(a.addresses(), [&](const v1::NetworkAddress& address) {
    return is_shared(address) || address.address().find(':') != std::string::npos;
  });
}

}  // namespace

absl::StatusOr<std::vector<v1::NetworkAddress>> ChooseAddresses(
    const std::vector<const v1::Node*>& nodes, const std::string& interface) {
  const auto remote = std::ranges::find_if(
      nodes, [](const v1::Node* node) { return !IsLoopback(node->info().preferred().address()); });
  std::vector<v1::NetworkAddress> addresses;
  for (const v1::Node* node : nodes) {
    const v1::NodeInfo& info = node->info();
    absl::StatusOr<v1::NetworkAddress> address = info.preferred();
    if (!interface.empty()) {
      address = SelectAddress(info, interface);
    } else if (IsLoopback(address->address()) && !info.preferred_is_explicit() &&
               remote != nodes.end()) {
      // This agent is on the coordinator's host, so its peers reach it where they reach that.
      address = SelectAddress(info, (*remote)->info().coordinator_address());
      if (!address.ok() || IsLoopback(address->address())) {
        address = absl::FailedPreconditionError(
            "it joined over loopback, so its address for other hosts is not known; give its agent "
            "or the job an --interface");
      }
    }
    if (address.ok() && IsLoopback(address->address()) && !SameHost(info, nodes[0]->info())) {
      address = absl::FailedPreconditionError(
          "its address would be on loopback, which other hosts cannot reach; give its agent or the "
          "job an --interface");
    }
    RETURN_IF_ERROR(WithContext(address.status(), node->name()));
    addresses.push_back(*std::move(address));
  }
  return addresses;
}

}  // namespace coord
