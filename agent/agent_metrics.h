#pragma once

#include "agent/node/agent.h"
#include "common/monitoring/metrics.h"

namespace coord::agent {

void AddAgentMetrics(Metrics& metrics, const Agent& agent);

}  // namespace coord::agent
