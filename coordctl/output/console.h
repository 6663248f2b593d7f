// Data goes to standard output, and everything else to standard error.
#pragma once

#include <google/protobuf/message.h>

#include "common/status/status.h"

namespace coord::cli {

// "coordctl: `text`\n", with every line made printable.
std::string Remark(absl::string_view text);

void SayText(absl::string_view text);

template <typename... Parts>
void Say(const Parts&... parts) {
  SayText(absl::StrCat(parts...));
}

// Aborted: no one is reading any more.
absl::Status WriteOutput(int fd, absl::string_view bytes);

absl::Status Print(absl::string_view text);

// With the proto field names, and zero values included.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message);

}  // namespace coord::cli
