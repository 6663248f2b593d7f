#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "coord/v1/timeline.pb.h"

namespace coord::trace {

using Interval = std::pair<int64_t, int64_t>;

// What the analysis needs to know of a rank, beyond what the timeline shows.
struct RankSource {
  struct File {
    Interval time;
    bool cut_off = false;
  };
  std::vector<File> files;  // In any order.
  bool is_driver = false;
};

// Fills in the job's time, the stages and stage types, and each rank's idle and bubble time.
// `sources` has an entry for each rank.
void Analyse(const std::vector<RankSource>& sources, v1::Timeline& timeline);

}  // namespace coord::trace
