// An upgrade replaces the programs on disk, while the agent that starts them runs on.
#pragma once

#include "common/flags/flags.h"

namespace coord {

// Tells a worker the version of the program that has started it.
inline constexpr char kStarterVersionVariable[] = "COORD_STARTER_VERSION";

// `starter` is empty for a program that is started by hand.
inline absl::Status CheckStarterVersion(absl::string_view program, absl::string_view starter) {
  if (starter.empty() || starter == kVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(program, " is version ", kVersion, ", and was started by version ", starter,
                   "; install one version, and restart the agent"));
}

}  // namespace coord
