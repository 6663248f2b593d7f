// JSON that remembers where each value stood. Like HCCL's own reader, it takes no extensions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/ranktable/problems.h"

namespace coord::ranktable {

struct Json {
  enum class Type { kObject, kList, kString, kNumber, kLiteral };

  Type type;
  Position position;
  std::string key;   // If it is a member of an object.
  std::string text;  // Of a string, a number, true, false or null.
  std::vector<Json> children;
};

// Gives nothing, and adds one error to `problems`, if `text` is not JSON.
std::optional<Json> ParseJson(absl::string_view text, Problems& problems);

}  // namespace coord::ranktable
