// What an executor and its coord-pmi agree on.
#pragma once

#include <cstddef>
#include <string>

#include "coord/v1/task.pb.h"

namespace coord::pmi {

// The descriptors that coord-pmi starts with.
enum PmiFd {
  kInputFd = 0,  // A PmiInput.
  // Its own program, since the job's user may not be allowed along the path to it.
  kProgramFd = 3,
  kEventFd = 4,      // Takes a PmiEvent in each packet. At its end when coord-pmi should exit.
  kFenceFd = 5,      // Listens for the agent, if the job has other nodes.
  kFirstRankFd = 6,  // In an MPI job, one for each local rank: the other end of its PMI_FD.
};

inline constexpr size_t kMaxEventBytes = size_t{16} << 10;

// As the MPI libraries know the job.
inline std::string JobName(const std::string& run_id) { return "coord-" + run_id; }

inline bool HasPeers(const v1::Wireup& wireup) {
  return wireup.layout_size() > 1 || wireup.layout(0).nodes() > 1;
}

}  // namespace coord::pmi
