#pragma once

#include <string>

namespace coord::cli {

// For a table, in which an empty cell would shift the columns for awk.
inline std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

}  // namespace coord::cli
