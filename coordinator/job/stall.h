#pragma once

#include "coord/v1/job.pb.h"

namespace coord {

// The cause of an attempt that was stopped for printing nothing. Healthy ranks all wait for the
// stuck one in the same way, so the one to look at is the one that does something else.
v1::Cause DescribeStall(const v1::Job& job);

}  // namespace coord
