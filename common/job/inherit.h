#pragma once

#include "absl/strings/string_view.h"

namespace coord {

// Whether one of the caller's variables goes to the ranks. Everything does, so that an activated
// environment just works, except what would be untrue there. docs/launch.md lists those.
bool Travels(absl::string_view name, bool stays_on_this_host);

}  // namespace coord
