// Hosts with their slots, as the other launchers write them.
#pragma once

#include "common/flags/flags.h"
#include "coord/v1/job.pb.h"

namespace coord::cli {

// Adds --hosts and --hostfile. `flags` must be the ones that are parsed.
void DeclareHosts(Flags& flags, v1::JobSpec& spec);

// These replace the hosts of `spec`, and leave their slots in its pins.
// "a,gpu[01-16]" or "a:4,b:2".
absl::Status SetHostList(absl::string_view text, v1::JobSpec& spec);
// Lines of "a", "a:4" or "a slots=4". A host has a slot for each line that gives it no count.
absl::Status SetHostFile(absl::string_view text, v1::JobSpec& spec);

// Turns slots into ranks. All of them are used unless `spec` asks for fewer: its `ranks` alone fill
// the hosts in order.
absl::Status FitToSlots(v1::JobSpec& spec);

// Drops the excluded hosts from the list, with their pins.
void RemoveExcludedHosts(v1::JobSpec& spec);

}  // namespace coord::cli
