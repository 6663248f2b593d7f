// Reads the values that flags take.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/time/time.h"
#include "common/status/status.h"

namespace coord {

// A whole number from 1 up.
absl::StatusOr<uint32_t> ParseCount(absl::string_view text);

// "90s", "1h30m", "2d", or plain seconds.
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);

// "512M", "10GiB", or plain bytes. Units are powers of 1024.
absl::StatusOr<uint64_t> ParseBytes(absl::string_view text);

// Adds "rack=7,switch=a" to `labels`.
absl::Status ParseLabels(absl::string_view text, std::map<std::string, std::string>& labels);

}  // namespace coord
