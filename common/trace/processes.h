#pragma once

#include "common/trace/files.h"
#include "common/trace/markers.h"
#include "common/trace/recording.h"
#include "coord/v1/timeline.pb.h"

namespace coord::trace {

// Adds to `file` each process of the job that `recording` holds, at least one, with its tasks and
// micro-batches. It uses the recording's spans up.
void AddProcesses(Recording& recording, const PathFacts& facts, const Markers& markers,
                  v1::ReducedTraces::File& file);

}  // namespace coord::trace
