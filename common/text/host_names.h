#pragma once

#include <string>

#include "absl/types/span.h"

namespace coord {

// Writes names as "gpu[08-10,12],login", which ParseHostList reads back in the same order.
std::string FoldHostNames(absl::Span<const std::string> names);

}  // namespace coord
