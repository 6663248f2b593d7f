// Finds and signals what a job has started, and nothing else.
//
// The executor is a subreaper, so every descendant whose parent dies becomes its child. It signals
// only its own children and their process groups: until it reaps a child, neither number can be
// given to another process. Repeating that as children die reaches every descendant.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace coord::executor {

void AdoptOrphans();

// What to pass to kill(2) to reach each child and its group.
std::vector<pid_t> SignalTargets();

pid_t SignalTargetOf(pid_t child);

std::vector<std::string> ChildNames();

// Returns when none is left.
void KillDescendants();

}  // namespace coord::executor
