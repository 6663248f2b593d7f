// What becomes of a job between its attempts. Like JobMachine, this does no I/O.
#pragma once

#include <string>

#include "absl/time/time.h"
#include "coord/v1/job.pb.h"

namespace coord {

// Its ranks are being started, run or stopped.
bool HasRun(v1::JobState state);

// False only if the task is known to have none.
bool MayHaveOutput(const v1::Job& job, int node_index);

// When the job was submitted, or its last attempt ended.
absl::Time AttemptBegan(const v1::Job& job);

// Whether another attempt would follow this one's failure.
bool MayRestart(const v1::Job& job);

// Whether the hardware of this attempt, which has failed, is worth testing.
bool NeedsDiagnosis(const v1::Job& job);

// Ends a job whose time has run out after this attempt failed. If no other would have followed,
// the failure stands. The job is then in its final state.
void TimeOutAfterFailure(v1::Job& job);

// Ends an attempt that has no run, as `stop` says. The job is then in that final state.
void EndWithoutRun(v1::Job& job, v1::JobState final_state, const std::string& reason,
                   uint32_t exit_code);

// Files a failed attempt away. The job keeps its plan until it gets the next.
void BeginNextAttempt(v1::Job& job, const std::string& run_id, absl::Time now);

// What to place the next attempt by: `asked`, held to the size that `plan` gave the job.
v1::JobSpec SameSize(v1::JobSpec asked, const v1::Plan& plan);

}  // namespace coord
