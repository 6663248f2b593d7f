// A job's on_failure command.
#pragma once

#include <string>

#include "coordinator/run/errand.h"

namespace coord {

// Runs it once, as the job's user and with the job's variables, on a node that is ready.
Errand::Order OrderNotification(Fleet& fleet, const v1::Job& job, const v1::LaunchRequest& request);

// A note for the job if that did not go well, and else nothing.
std::string NotificationTrouble(const v1::Job& job, const absl::StatusOr<v1::Job>& result);

}  // namespace coord
