#pragma once

#include "common/monitoring/metrics.h"
#include "coordinator/service/coordinator.h"

namespace coord {

// The nodes, their cards and problems, and the active jobs.
void AddClusterMetrics(Metrics& metrics, const Coordinator& coordinator);

}  // namespace coord
