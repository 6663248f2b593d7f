#pragma once

#include <string>
#include <vector>

#include "common/status/status.h"

namespace coord {

inline constexpr size_t kMaxHosts = 100'000;

// Orders names as people count: n2 before n10.
struct NaturalOrder {
  using is_transparent = void;
  bool operator()(absl::string_view a, absl::string_view b) const;
};

// A node's name is 1 to 253 letters, digits, dots, dashes and underscores.
absl::Status CheckNodeName(absl::string_view name);

// Expands "gpu[08-10,12],login" in the order written; zero padding is kept. Commas or white space
// separate the names. InvalidArgument: a bad or repeated name, or more than kMaxHosts.
absl::StatusOr<std::vector<std::string>> ParseHostList(absl::string_view text);

}  // namespace coord
