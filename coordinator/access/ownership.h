// What a caller may do with, and know of, a job.
#pragma once

#include "absl/status/status.h"
#include "common/tls/identity.h"
#include "coord/v1/job.pb.h"

namespace coord {

// PermissionDenied, unless `caller` is the job's user or an admin. Whatever controls a job or reads
// its output, files or cause must ask this.
absl::Status CheckOwner(const Identity& caller, const v1::Job& job);

// Of another's job, a user learns whose it is, its state, and what it holds.
v1::Job AsSeenBy(const Identity& caller, v1::Job job);

// Hides what other users run on its cards.
void HideOthersCommands(const Identity& caller, v1::Topology& topology);

}  // namespace coord
