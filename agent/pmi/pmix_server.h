// Serves PMIx, the protocol of Open MPI, through libpmix. That allows one server in a process, and
// keeps a thread that uses `loop` and `job` until the process exits.
#pragma once

#include <string>
#include <vector>

#include "agent/pmi/job.h"
#include "common/loop/event_loop.h"
#include "common/status/status.h"

namespace coord::pmi {

absl::Status StartPmixServer(EventLoop& loop, Job& job);

// Admits a local rank, and returns the NAME=value strings that lead it to the server.
absl::StatusOr<std::vector<std::string>> AddPmixClient(uint32_t local_rank);

}  // namespace coord::pmi
