// The addresses of Ascend chips' own network ports.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/status/status.h"

namespace coord {

struct DevicePort {
  std::string address;
  std::string netmask;
  std::optional<bool> tls_enabled;
};

// Reads /etc/hccn.conf, which is empty until the site sets addresses. Gives each port that has one,
// by physical id. A chip's IPv4 address is preferred to its IPv6 one. Errors begin "line N: ".
absl::StatusOr<std::map<uint32_t, DevicePort>> ParseHccnPorts(absl::string_view text);

// Reads the output of `hccn_tool -i N -ip -g`.
absl::StatusOr<DevicePort> ParseHccnToolPort(absl::string_view text);

}  // namespace coord
