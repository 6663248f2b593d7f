#pragma once

#include "coord/v1/job.pb.h"

namespace coord {

// All that one node needs to run its part of `job`, which has its plan and its run id.
v1::Task BuildTask(const v1::Job& job, const v1::Program& program, int node_index);

// Without its value, if that is a secret.
v1::ShownVariable Show(const v1::Variable& variable);

}  // namespace coord
