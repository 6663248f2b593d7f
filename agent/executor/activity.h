#pragma once

#include <sys/types.h>

#include "coord/v1/task.pb.h"

namespace coord::executor {

// What a rank is doing now. Of its processes, that is the one that says the most: one that cannot
// run, else one that runs, and else the innermost, since a shell only waits for its child.
v1::Activity ObserveActivity(pid_t rank);

}  // namespace coord::executor
