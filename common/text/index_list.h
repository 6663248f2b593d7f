#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/status/status.h"

namespace coord {

// CPUs, cards or ranks: ascending, without repeats.
using IndexList = std::vector<uint32_t>;

inline constexpr uint32_t kMaxListIndex = (1 << 20) - 1;

// Reads "0-3,8". Items may come in any order, overlap, and have spaces around them.
absl::StatusOr<IndexList> ParseIndexList(absl::string_view text);

// Writes "0-3,8".
std::string FormatIndexList(absl::Span<const uint32_t> ascending);

}  // namespace coord
