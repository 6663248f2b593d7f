// From a launch request to a job. Pure, so that a dry run and a real one cannot differ.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/status/status.h"
#include "coord/v1/cluster_service.pb.h"
#include "coordinator/contracts/task_builder.h"
#include "coordinator/placement/node_view.h"

namespace coord {

// Checks `request` against the limits, and describes it as a job that has no id or plan yet.
absl::StatusOr<v1::Job> Admit(const v1::LaunchRequest& request, const std::string& user,
                              absl::Time now);

// What the user should hear before `job`, which has a plan, starts.
std::vector<std::string> WarningsFor(const v1::Job& job, const v1::Program& program,
                                     const std::vector<NodeView>& cluster);

// What `job`, which has a plan, would give each rank.
absl::StatusOr<v1::LaunchResponse> DescribeDryRun(v1::Job job, const TaskBuilder& builder);

}  // namespace coord
