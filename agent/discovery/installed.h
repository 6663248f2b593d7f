// Where vendors' software is. Nothing here loads or runs it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "coord/v1/hardware.pb.h"

namespace coord::discovery {

using Environment = std::vector<std::string>;  // "NAME=value".

inline constexpr char kNvmlLibrary[] = "libnvidia-ml.so.1";
inline constexpr char kDcmiLibrary[] = "libdcmi.so";

std::optional<std::string> Lookup(const Environment& environment, absl::string_view name);

// Appends the folders of Ascend's driver to the search paths, where its installer leaves them out.
Environment WithDriverPaths(Environment environment);

// The path of a program on PATH, or empty.
std::string FindTool(const Environment& environment, absl::string_view name);

// The vendors that have a library or a tool on this host.
std::vector<v1::Vendor> InstalledVendors(const Environment& environment);

}  // namespace coord::discovery
