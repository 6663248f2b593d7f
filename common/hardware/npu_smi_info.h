// The boxed tables of plain `npu-smi info`: two rows for each chip, then the processes.
#pragma once

#include "common/hardware/lines.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

// The version line, or the header if that was not pasted.
bool StartsNpuSmiInfo(const Line& line);

// An error if `line` is a chip's row that has lost its header.
absl::Status RefuseStrayChipRow(const Line& line);

// Takes the tables that `lines` starts with. A cut between two chips cannot be told from an
// excerpt, so it is named in the result's problems; a cut elsewhere among the chips is an error.
absl::StatusOr<v1::Topology> TakeNpuSmiInfo(Lines& lines);

}  // namespace coord
