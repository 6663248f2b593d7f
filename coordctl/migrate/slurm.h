// What Slurm's variables say of the allocation that this process is in.
#pragma once

#include <string>
#include <vector>

#include "coordctl/migrate/dialect.h"

namespace coord::cli {

bool InSlurmAllocation(const EnvironmentMap& environment);

// The next two are for a process that is in one.
absl::StatusOr<std::vector<std::string>> SlurmHosts(const EnvironmentMap& environment);

// "a:4,b:2": each host with its number of tasks.
absl::StatusOr<std::string> SlurmSlots(const EnvironmentMap& environment);

// FailedPrecondition: srun has started several copies of this process.
absl::Status CheckOnlySlurmTask(const EnvironmentMap& environment);

}  // namespace coord::cli
