#pragma once

#include <string>

#include "common/job/environment.h"
#include "coord/v1/executor.pb.h"

namespace coord::executor {

// Sources a task's setup scripts and follows its rules. Only for a process that has become the
// job's user: it enters `directory`, runs the user's code, and may block for ever. What that code
// prints goes to this process's standard error.
v1::PreparedEnvironment WorkOutEnvironment(v1::Task task, const Variables& account,
                                           const std::string& directory,
                                           const std::string& upload_directory);

}  // namespace coord::executor
