#include "common/status/status.h"

namespace coord {

absl::Status ErrnoError(absl::string_view what, int error) {
  return absl::ErrnoToStatus(error, what);
}

absl::Status WithContext(const absl::Status& status, absl::string_view where) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(where, ": ", status.message())};
}

}  // namespace coord
