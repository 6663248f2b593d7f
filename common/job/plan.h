#pragma once

#include <algorithm>
#include <vector>

#include "coord/v1/job.pb.h"

namespace coord {

inline bool Uses(const v1::JobSpec& spec, v1::Framework framework) {
  return std::ranges::count(spec.frameworks(), framework) > 0;
}

inline bool UsesMpi(const v1::JobSpec& spec) {
  return Uses(spec, v1::FRAMEWORK_MPI) || Uses(spec, v1::FRAMEWORK_HOROVOD);
}

// A node's ranks and then its extras, as its task lists them.
inline std::vector<const v1::RankPlan*> ProcessesOf(const v1::NodePlan& node) {
  std::vector<const v1::RankPlan*> processes(node.ranks().pointer_begin(),
                                             node.ranks().pointer_end());
  processes.insert(processes.end(), node.extras().pointer_begin(), node.extras().pointer_end());
  return processes;
}

}  // namespace coord
