// How failures are put into words, by the coordinator and by coordctl alike.
#pragma once

#include <string>

#include "coord/v1/job.pb.h"

namespace coord {

// "sleeping in futex_wait".
std::string DescribeActivity(const v1::Activity& activity);

// Its summary, whom it blames and why, and its last words. It may have several lines.
std::string DescribeCause(const v1::Cause& cause);

std::string DescribeFailedAttempt(const v1::Job& job, uint32_t attempt);

}  // namespace coord
