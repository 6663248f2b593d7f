#pragma once

#include <optional>

#include "coordctl/commands/command.h"
#include "coordctl/migrate/dialect.h"

namespace coord::cli {

// Rewrites another launcher's `arguments` for `launch_flags`. Returns nothing if the launch should
// go on. Otherwise it has printed help or an error, and returns the status to exit with.
std::optional<int> TranslateForLaunch(const Dialect& dialect, const Flags& launch_flags,
                                      const Context& context, Arguments& arguments);

// If `arguments` give `launch` another launcher's flag, says which command takes it.
bool RefuseForeignFlag(const Flags& launch_flags, const Arguments& arguments);

// Warns if a job's `command` is itself a launcher, which would multiply the ranks.
void WarnOfLauncher(const Arguments& command);

// Adds those of the other launcher's flags that are accepted. They cannot be set.
void DeclareForCompletion(const Dialect& dialect, Flags& flags);

}  // namespace coord::cli
