#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace coord::ranktable {

std::string Gzip(const std::string& plain);
absl::StatusOr<std::string> Gunzip(const std::string& compressed);

}  // namespace coord::ranktable
