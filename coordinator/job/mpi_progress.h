// An MPI rank can fail its job without failing as a process: it may abort, or exit with status 0
// and leave the others waiting for it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "coord/v1/task.pb.h"

namespace coord {

inline constexpr char kMpiNeverBegun[] =
    "no rank reached coord's MPI server: each may have run alone, because a wrapper cleared its "
    "environment or its MPI library speaks neither PMIx nor PMI-1; if the command is not meant to "
    "use MPI, add --mpi-optional";

struct MpiFault {
  int64_t time_ns;
  uint32_t exit_code;
  std::string deed;  // "called MPI_Abort with code 7".
};

// How far the ranks of an MPI job have come. Any other job never begins, and never breaks.
class MpiProgress {
 public:
  void Observe(const v1::TaskStatus& task);

  bool has_begun() const { return most_inits_ > 0; }
  // Whether any rank that has been observed has a fault.
  bool is_broken() const { return has_fault_ || fewest_inits_at_exit_ < most_inits_; }

  std::optional<MpiFault> FaultOf(const v1::RankStatus& rank) const;

 private:
  uint32_t most_inits_ = 0;
  uint32_t fewest_inits_at_exit_ = UINT32_MAX;
  bool has_fault_ = false;
};

}  // namespace coord
