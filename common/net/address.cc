#include "common/net/address.h"

#include <arpa/inet.h>

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/text/display.h"
#include "common/text/host_list.h"

namespace coord {
namespace {

bool InBlock(const std::string& address, const std::string& network, size_t prefix_bits) {
  const std::optional<std::string> bytes = PackAddress(address);
  if (!bytes || bytes->size() != network.size()) return false;
  for (size_t bit = 0; bit < prefix_bits; ++bit) {
    if ((((*bytes)[bit / 8] ^ network[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

}  // namespace

std::string HostPort::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

absl::StatusOr<HostPort> ParseHostPort(absl::string_view text, uint16_t default_port) {
  const auto malformed = [text](absl::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not an address: ", why,
                                                   "; write HOST:PORT or [IPV6]:PORT"));
  };
  if (absl::StrContains(text, "://")) return malformed("it is a URL");
  HostPort result{.port = default_port};
  absl::string_view host = text;
  if (const size_t colon = text.rfind(':'); colon != text.npos && !absl::EndsWith(text, "]")) {
    uint32_t port = 0;
    if (!absl::SimpleAtoi(text.substr(colon + 1), &port) || port > UINT16_MAX) {
      return malformed("the port must be a number up to 65535");
    }
    result.port = port;
    host = text.substr(0, colon);
  }
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  result.host = std::string(host);
  const bool numeric = bracketed || host.find_first_not_of("0123456789.") == host.npos;
  if (numeric ? !IsIpAddress(result.host) : !CheckNodeName(host).ok()) {
    return malformed("the host is neither a name nor an IP address");
  }
  return result;
}

std::optional<std::string> PackAddress(const std::string& address) {
  const bool v6 = absl::StrContains(address, ':');
  std::string bytes(v6 ? 16 : 4, '\0');
  if (inet_pton(v6 ? AF_INET6 : AF_INET, address.c_str(), bytes.data()) != 1) return std::nullopt;
  return bytes;
}

bool IsIpAddress(const std::string& text) { return PackAddress(text).has_value(); }

bool IsLoopback(absl::string_view address) {
  return absl::StartsWith(address, "127.") || address == "::1";
}

absl::StatusOr<v1::NetworkAddress> SelectAddress(const v1::NodeInfo& node,
                                                 const std::string& selector) {
  const size_t slash = selector.find('/');
  const std::optional<std::string> network = PackAddress(selector.substr(0, slash));
  size_t prefix_bits = network ? 8 * network->size() : 0;
  if (slash != std::string::npos &&
      (!network || !absl::SimpleAtoi(selector.substr(slash + 1), &prefix_bits) ||
       prefix_bits > 8 * network->size())) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(selector), " is not a CIDR block such as 10.0.0.0/16"));
  }
  std::vector<std::string> others;
  for (const v1::NetworkAddress& candidate : node.addresses()) {
    if (network ? InBlock(candidate.address(), *network, prefix_bits)
                : candidate.interface() == selector) {
      return candidate;
    }
    others.push_back(absl::StrCat(candidate.interface(), " ", candidate.address()));
  }
  return absl::FailedPreconditionError(
      absl::StrCat("no interface matches ", Quoted(selector), "; there are ", JoinSome(others)));
}

}  // namespace coord
