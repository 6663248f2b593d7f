#include "coordinator/job/mpi_progress.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace coord {
namespace {

constexpr uint32_t kExitFailure = 1;  // As mpirun's.

bool LeftQuietly(const v1::RankStatus& rank) {
  return rank.has_mpi() && rank.state() == v1::RANK_STATE_EXITED && rank.exit_code() == 0 &&
         rank.stopped_ns() == 0;
}

// An exit status has eight bits, and a code such as 256 must not turn into success.
uint32_t ExitCodeOfAbort(int32_t code) {
  const uint8_t low_bits = code;
  return low_bits == 0 && code != 0 ? kExitFailure : low_bits;
}

}  // namespace

void MpiProgress::Observe(const v1::TaskStatus& task) {
  for (const v1::RankStatus& rank : task.ranks()) {
    const uint32_t inits = rank.mpi().inits();
    most_inits_ = std::max(most_inits_, inits);
    if (LeftQuietly(rank)) fewest_inits_at_exit_ = std::min(fewest_inits_at_exit_, inits);
    if (FaultOf(rank)) has_fault_ = true;
  }
}

std::optional<MpiFault> MpiProgress::FaultOf(const v1::RankStatus& rank) const {
  const v1::MpiStatus& mpi = rank.mpi();
  if (mpi.aborted_ns() != 0 && (rank.stopped_ns() == 0 || mpi.aborted_ns() < rank.stopped_ns())) {
    // An abort is reported late, and some libraries do not wait for that.
    const int64_t time_ns =
        rank.ended_ns() == 0 ? mpi.aborted_ns() : std::min(mpi.aborted_ns(), rank.ended_ns());
    return MpiFault{time_ns, ExitCodeOfAbort(mpi.abort_code()),
                    absl::StrCat("called MPI_Abort with code ", mpi.abort_code())};
  }
  if (!LeftQuietly(rank)) return std::nullopt;
  if (mpi.finalizes() < mpi.inits()) {
    return MpiFault{rank.ended_ns(), kExitFailure, "exited without calling MPI_Finalize"};
  }
  if (mpi.inits() < most_inits_) {
    return MpiFault{rank.ended_ns(), kExitFailure,
                    "exited without joining the other ranks in MPI_Init"};
  }
  return std::nullopt;
}

}  // namespace coord
