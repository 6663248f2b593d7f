#pragma once

#include <string>

#include "common/status/status.h"

namespace coord::cli {

// The files under `directory` as a serialised Upload, without .git and __pycache__. Symbolic links
// stay links.
absl::StatusOr<std::string> PackUpload(const std::string& directory);

}  // namespace coord::cli
