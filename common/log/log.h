// The daemons' log, on standard error. It is silent until StartLogging, as it stays in coordctl.
#pragma once

#include "absl/strings/str_cat.h"

namespace coord {

enum class Severity { kInfo, kWarning, kError };

// In JSON, a line that begins with "job 12", "run ID" or "node NAME" has that as a member too.
enum class LogFormat { kText, kJson };

void StartLogging(const char* program, LogFormat format = LogFormat::kText);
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
