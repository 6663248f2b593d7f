#include "coordinator/placement/addresses.h"

#include <algorithm>

#include "common/net/address.h"

namespace coord {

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
    RETURN_IF_ERROR(WithContext(address.status(), node->name()));
    addresses.push_back(*std::move(address));
  }
  return addresses;
}

}  // namespace coord
