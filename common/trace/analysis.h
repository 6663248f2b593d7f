#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "coord/v1/timeline.pb.h"

namespace coord::trace {

using Interval = std::pair<int64_t, int64_t>;

// Fills in the stages and stage types, and each rank's idle and bubble time. `recorded` has the
// time range of each file, and `is_driver` an entry for each rank.
void Analyse(std::vector<Interval> recorded, const std::vector<bool>& is_driver,
             v1::Timeline& timeline);

}  // namespace coord::trace
