#pragma once

#include <functional>
#include <string>

#include "common/status/status.h"

namespace coord::agent {

// Runs `work` in a child process, with a new private directory in `parent_directory`, and gives its
// exit status. Both processes return, once their descendants have gone and the directory is
// removed, so that nothing is left if either is killed. The child is passed the parent's SIGTERM,
// and gets SIGHUP if the parent dies. Call it before any thread is started.
absl::StatusOr<int> RunAndCleanUp(const std::string& parent_directory,
                                  const std::function<int(const std::string& directory)>& work);

}  // namespace coord::agent
