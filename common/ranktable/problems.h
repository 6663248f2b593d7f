#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "common/status/status.h"

namespace coord::ranktable {

// A place in a file, from 1; the column counts bytes. All zero in a table that was built.
struct Position {
  uint32_t line = 0;
  uint32_t column = 0;
  auto operator<=>(const Position&) const = default;
};

struct Problem {
  Position position;
  std::string message;  // Printable.

  // "FILE:3:14: `label`MESSAGE", as compilers write it; without a position, only the last two.
  std::string Describe(absl::string_view file, absl::string_view label = "") const;
};

struct Problems {
  // Of errors, and of warnings. Further ones are only counted.
  static constexpr size_t kMostListed = 10'000;

  template <typename... Parts>
  void Error(Position position, const Parts&... parts) {
    if (++error_count <= kMostListed) errors.push_back({position, absl::StrCat(parts...)});
  }
  template <typename... Parts>
  void Warn(Position position, const Parts&... parts) {
    if (++warning_count <= kMostListed) warnings.push_back({position, absl::StrCat(parts...)});
  }

  void SortByPosition();

  // FailedPrecondition, with `heading` above the first few errors; OK if there are none.
  absl::Status ToStatus(absl::string_view heading, absl::string_view file = "") const;

  std::vector<Problem> errors;
  std::vector<Problem> warnings;
  size_t error_count = 0;
  size_t warning_count = 0;
};

}  // namespace coord::ranktable
