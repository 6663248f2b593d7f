#pragma once

#include <cstdint>
#include <string>

#include "common/status/status.h"
#include "common/trace/reduce.h"
#include "coord/v1/timeline.pb.h"
#include "coordctl/session/session.h"

namespace coord::cli {

// The timeline of a job's latest attempt, from traces that its nodes reduce. `directory` is
// relative to the job's own, which is searched if it is empty. Of `options`, the markers and the
// progress count.
absl::StatusOr<v1::Timeline> JobTimeline(Session& session, uint64_t job,
                                         const std::string& directory,
                                         const trace::ReduceOptions& options);

}  // namespace coord::cli
