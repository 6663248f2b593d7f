#pragma once

#include <optional>

#include "coordctl/commands/command.h"
#include "coordctl/migrate/dialect.h"

namespace coord::cli {

// Rewrites another launcher's `arguments` for `launch_flags`. Returns nothing if the launch should
// go on. Otherwise it has printed help or an error, and returns the status to exit with.
std::optional<int> TranslateForLaunch(const Dialect& dialect, const Flags& launch_flags,
                                      const Context& context, Arguments& arguments);

}  // namespace coord::cli
