// Files that a command writes for its user. An old one stays until there is something to put in it.
#pragma once

#include <string>

#include "common/os/fd.h"
#include "common/status/status.h"

namespace coord::cli {

// For before long work, so that a wrong path does not waste it. Changes nothing, and an empty path
// passes.
absl::Status CheckWritable(const std::string& path);

// Creates the file, or empties it.
absl::StatusOr<Fd> StartReport(const std::string& path);

// Replaces the file, and says so.
absl::Status SaveReport(const std::string& path, absl::string_view content);

}  // namespace coord::cli
