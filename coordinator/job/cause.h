#pragma once

#include <string>

#include "absl/types/span.h"
#include "coord/v1/job.pb.h"

namespace coord {

// It ended badly before coord had signalled it.
bool FailedByItself(const v1::RankStatus& rank);

// It probably failed only because another rank did.
bool BlamesPeer(const v1::RankStatus& rank);

struct Verdict {
  v1::Cause cause;
  uint32_t exit_code = 0;
};

// Names the cause of a failed job, once all that can end has ended. The order of exits proves
// little: a failing rank closes its sockets while it unwinds, and its peers often exit first.
Verdict FindCause(const v1::Job& job, absl::Span<const std::string> silent_nodes);

}  // namespace coord
