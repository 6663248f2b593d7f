// A 910A server's cards 0-3 and 4-7 are separate HCCS meshes. HCCL joins all 8, or else 1, 2 or 4
// of one mesh.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace coord::ranktable {

inline constexpr size_t kCardsInBothMeshes = 8;

inline bool InOneMesh(uint32_t a, uint32_t b) { return a / 4 == b / 4; }

inline bool MeshesTake(size_t cards) {
  return std::has_single_bit(cards) && cards <= kCardsInBothMeshes;
}

}  // namespace coord::ranktable
