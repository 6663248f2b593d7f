// Every host needs the whole rank table, so what a launch sends grows with the square of its size.
// But a table says nearly the same of each server, with numbers that go up by the same steps.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace coord::ranktable {

// Keeps only what breaks that pattern. It knows nothing of JSON, and takes any bytes.
std::string Pack(absl::string_view text);

// Gives back the very bytes.
absl::StatusOr<std::string> Unpack(const std::string& packed);

}  // namespace coord::ranktable
