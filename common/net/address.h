// Network addresses as text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/status/status.h"
#include "coord/v1/node.pb.h"

namespace coord {

inline constexpr uint16_t kDefaultPort = 7410;

struct HostPort {
  std::string host;  // A name, or an IP address without brackets.
  uint16_t port = kDefaultPort;

  std::string ToString() const;
};

// Reads "host:port" or "[ipv6]:port"; the port may be left out.
absl::StatusOr<HostPort> ParseHostPort(absl::string_view text,
                                       uint16_t default_port = kDefaultPort);

// The 4 or 16 bytes of an IP address, which are the same however it is spelled.
std::optional<std::string> PackAddress(const std::string& address);

bool IsIpAddress(const std::string& text);
bool IsLoopback(absl::string_view address);

// The address of `node` that `selector`, an interface's name or a CIDR block, picks out.
absl::StatusOr<v1::NetworkAddress> SelectAddress(const v1::NodeInfo& node,
                                                 const std::string& selector);

}  // namespace coord
