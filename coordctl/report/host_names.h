#pragma once

#include <string>

#include "absl/types/span.h"

namespace coord {

// Writes names that are in natural order as "gpu[08-10,12],login", which ParseHostList reads back.
std::string FoldHostNames(absl::Span<const std::string> names);

}  // namespace coord
