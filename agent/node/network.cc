#include "agent/node/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <memory>

#include "absl/strings/match.h"
#include "common/net/address.h"
#include "common/os/fd.h"

namespace coord::agent {
namespace {

std::string AddressText(const sockaddr* address) {
  char text[NI_MAXHOST] = {};
  getnameinfo(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
              text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return text;
}

struct Route {
  std::string source;
  std::string destination;
};

// Connecting a datagram socket consults the routing table and sends nothing.
absl::StatusOr<Route> RouteTo(const std::string& host) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  const std::string what = "cannot find the route to " + host;
  if (getaddrinfo(host.c_str(), "1", &hints, &found) != 0) return absl::UnknownError(what);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> target(found, freeaddrinfo);
  const Fd probe(socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage source{};
  socklen_t size = sizeof source;
  if (connect(probe.get(), target->ai_addr, target->ai_addrlen) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&source), &size) != 0) {
    return ErrnoError(what);
  }
  return Route{AddressText(reinterpret_cast<sockaddr*>(&source)), AddressText(target->ai_addr)};
}

}  // namespace

absl::StatusOr<v1::NodeInfo> DescribeNetwork(const std::string& interface,
                                             const std::string& coordinator_address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return ErrnoError("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> entries(first, freeifaddrs);
  v1::NodeInfo info;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
      const std::string address = AddressText(entry->ifa_addr);
      const bool link_local = absl::StrContains(address, '%');
      if ((entry->ifa_flags & IFF_UP) == 0 || link_local) continue;
      v1::NetworkAddress& added = *info.add_addresses();
      added.set_interface(entry->ifa_name);
      added.set_address(address);
    }
  }
  const absl::StatusOr<Route> route = RouteTo(coordinator_address);
  if (route.ok()) info.set_coordinator_address(route->destination);
  info.set_preferred_is_explicit(!interface.empty());
  std::string selector = interface;
  if (selector.empty()) {
    RETURN_IF_ERROR(route.status());
    selector = route->source;
  }
  ASSIGN_OR_RETURN(*info.mutable_preferred(), SelectAddress(info, selector));
  return info;
}

}  // namespace coord::agent
