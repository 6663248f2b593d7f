#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace coord {

// `utf8` as a JSON string, with its quotes.
std::string JsonString(absl::string_view utf8);

}  // namespace coord
