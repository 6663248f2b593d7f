// What npu-smi prints about a host's chips.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/status/status.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

// The output of one command.
struct NpuSmiOutput {
  // Those that identify chips best come first.
  enum Kind {
    kInfo,      // npu-smi info
    kMap,       // -m
    kList,      // -l
    kTopo,      // -t topo
    kBoard,     // -t board
    kSuperPod,  // -t spod-info
    kDevices,   // ls /dev
    kUnused,    // Health, or an error. Its problems say so.
  };
  Kind kind;
  std::string where;  // "FILE: line N".
  // Its cards have only the ids that this command prints. One without a chip id or a physical id
  // stands for all chips of a board.
  v1::Topology topology;
};

// Finds each output in `text`, which may be a whole ticket with prompts and prose in it.
// Errors and problems begin "`file`: line N: ".
absl::StatusOr<std::vector<NpuSmiOutput>> ParseNpuSmi(absl::string_view file,
                                                      absl::string_view text);

// The pids in the output of `npu-smi info -t proc-mem -i CARD -c CHIP`.
absl::StatusOr<std::vector<uint32_t>> ParseNpuSmiProcesses(absl::string_view text);

// One host's chips, indexed by physical id where it is known, and else by logical id.
// InvalidArgument: the outputs contradict each other.
absl::StatusOr<v1::Topology> CombineNpuSmi(std::vector<NpuSmiOutput> outputs);

}  // namespace coord
