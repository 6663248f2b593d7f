// The Fences service of wireup.proto.
#pragma once

#include "common/rpc/stream.h"
#include "coord/v1/wireup.pb.h"

namespace coord::rpc {

inline constexpr Method<v1::FencePiece, v1::FencePiece> kJoinFences{"/coord.v1.Fences/Join"};

using FenceStream = Stream<v1::FencePiece, v1::FencePiece>;

inline constexpr size_t kMaxFencePartBytes = size_t{16} << 20;  // From one node.
inline constexpr size_t kMaxFenceBytes = size_t{256} << 20;     // From all together.

// Takes the next piece off the front of `rest`.
inline v1::FencePiece CutPiece(uint64_t fence, absl::string_view& rest) {
  constexpr size_t kPieceBytes = size_t{60} << 10;  // A piece must fit in a packet.
  v1::FencePiece piece;
  piece.set_fence(fence);
  piece.set_data(std::string(rest.substr(0, kPieceBytes)));
  rest.remove_prefix(piece.data().size());
  piece.set_last(rest.empty());
  return piece;
}

}  // namespace coord::rpc
