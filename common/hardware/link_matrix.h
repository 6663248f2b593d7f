// The table that `nvidia-smi topo -m` and `npu-smi info -t topo` print.
#pragma once

#include "common/hardware/lines.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

bool IsLinkMatrixHeader(const Line& line, v1::Vendor vendor);

// An error if `line` is a row that has lost its header.
absl::Status RefuseStrayMatrixRow(const Line& line, v1::Vendor vendor);

// Takes the matrix that `lines` starts with. A card's index is the number in its label.
absl::StatusOr<v1::Topology> TakeLinkMatrix(Lines& lines, v1::Vendor vendor);

// Reads `nvidia-smi topo -m`, ignoring the text around it. Errors begin "line N: ".
absl::StatusOr<v1::Topology> ParseNvidiaSmiTopo(absl::string_view text);

}  // namespace coord
