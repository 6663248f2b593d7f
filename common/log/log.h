// The daemons' log, on standard error. It is silent until StartLogging, as it stays in coordctl.
#pragma once

#include "absl/strings/str_cat.h"

namespace coord {

enum class Severity { kInfo, kWarning, kError };

void StartLogging(const char* program);
void LogLine(Severity severity, absl::string_view line);

template <typename... Parts>
void LogInfo(const Parts&... parts) {
  LogLine(Severity::kInfo, absl::StrCat(parts...));
}

template <typename... Parts>
void LogWarning(const Parts&... parts) {
  LogLine(Severity::kWarning, absl::StrCat(parts...));
}

template <typename... Parts>
void LogError(const Parts&... parts) {
  LogLine(Severity::kError, absl::StrCat(parts...));
}

}  // namespace coord
