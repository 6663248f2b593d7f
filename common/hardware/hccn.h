// The addresses of Ascend chips' own network ports.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/status/status.h"

namespace coord {

// By physical id.
using DeviceAddresses = std::map<uint32_t, std::string>;

// Reads /etc/hccn.conf, which is empty until the site sets addresses. A chip's IPv4 address is
// preferred to its IPv6 one. Errors begin "line N: ".
absl::StatusOr<DeviceAddresses> ParseHccnConf(absl::string_view text);

struct DevicePort {
  std::string address;
  std::string netmask;
  std::optional<bool> tls_enabled;
};

// As ParseHccnConf, with the other settings of each port that has an address.
absl::StatusOr<std::map<uint32_t, DevicePort>> ParseHccnPorts(absl::string_view text);

// Reads the output of `hccn_tool -i N -ip -g`.
absl::StatusOr<DevicePort> ParseHccnToolPort(absl::string_view text);

}  // namespace coord
