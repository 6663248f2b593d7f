#pragma once

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace coord {

// "timed_out" from "JOB_STATE_TIMED_OUT" and "JOB_STATE_".
inline std::string EnumLabel(absl::string_view name, absl::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(name, prefix));
}

}  // namespace coord
