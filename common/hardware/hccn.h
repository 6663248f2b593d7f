// The addresses of Ascend chips' own network ports.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "common/status/status.h"

namespace coord {

// By physical id.
using DeviceAddresses = std::map<uint32_t, std::string>;

// Reads /etc/hccn.conf, which is empty until the site sets addresses. A chip's IPv4 address is
// preferred to its IPv6 one. Errors begin "line N: ".
absl::StatusOr<DeviceAddresses> ParseHccnConf(absl::string_view text);

// Reads the output of `hccn_tool -i N -ip -g`.
absl::StatusOr<std::string> ParseHccnToolAddress(absl::string_view text);

}  // namespace coord
