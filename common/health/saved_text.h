// Health from text that someone saved or pasted.
#pragma once

#include <string>

#include "common/health/ascend.h"

namespace coord {

// Finds, in any mix and among prompts and prose: a kernel log, `npu-smi info` alone or with
// `-t health`, and `hccn_tool` with -link, -link_stat or -net_health. A card whose index the text
// gives has `file` as its node. Errors begin "`file`: line N: ".
//
// The result has only `health`, the cards that `npu-smi info` lists, and `problems`, which say
// where the text may be incomplete.
absl::StatusOr<v1::Topology> ReadSavedHealth(const std::string& file, std::string text,
                                             const FaultTable& table, int64_t now_ns);

}  // namespace coord
