#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "absl/types/span.h"

namespace coord::probe {

// The values that ranks put in. They differ by rank, by index and by seed, and are never 0. They
// are whole numbers, as large as they can be while a float holds every partial sum exactly, so a
// result is right to the last bit in whichever order a library adds.
class Pattern {
 public:
  Pattern(uint32_t ranks, uint32_t seed)
      : ranks_(ranks), seed_(seed), span_(std::bit_floor((uint32_t{1} << 23) / ranks)) {}

  // From index `first` on, the input of `rank`; without one, the sum over all ranks.
  void Fill(std::optional<uint32_t> rank, uint64_t first, absl::Span<float> values) const {
    const uint32_t scale = rank ? 1 : ranks_;
    const uint32_t offset = rank ? 1 + *rank % span_ : SumOfOffsets();
    float* const data = values.data();
    for (uint64_t i = 0, size = values.size(); i < size; ++i) {
      uint32_t bits = (static_cast<uint32_t>(first + i) ^ seed_) * 0x9e3779b1;
      bits = (bits ^ (bits >> 15) ^ seed_) * 0x85ebca6b;
      const auto magnitude = static_cast<int32_t>(scale * ((bits >> 8) & (span_ - 1)) + offset);
      data[i] = static_cast<float>(magnitude * (1 - 2 * static_cast<int32_t>(bits >> 31)));
    }
  }

 private:
  uint32_t SumOfOffsets() const {
    const auto up_to = [](uint64_t last) { return last * (last + 1) / 2; };
    return static_cast<uint32_t>(ranks_ / span_ * up_to(span_) + up_to(ranks_ % span_));
  }

  uint32_t ranks_;
  uint32_t seed_;
  uint32_t span_;
};

}  // namespace coord::probe
