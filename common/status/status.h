#pragma once

#include <cerrno>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace coord {

// "`what`: No such file or directory", with the nearest status code.
absl::Status ErrnoError(absl::string_view what, int error = errno);

// Puts "`where`: " before an error's message, and leaves OK alone.
absl::Status WithContext(const absl::Status& status, absl::string_view where);

}  // namespace coord

#define RETURN_IF_ERROR(expression)                             \
  do {                                                          \
    if (absl::Status failure_ = (expression); !failure_.ok()) { \
      return failure_;                                          \
    }                                                           \
  } while (false)

#define COORD_PASTE_NOW(a, b) a##b
#define COORD_PASTE(a, b) COORD_PASTE_NOW(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define COORD_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) return result.status();                \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  COORD_ASSIGN_OR_RETURN(COORD_PASTE(result_, __LINE__), target, expression)
