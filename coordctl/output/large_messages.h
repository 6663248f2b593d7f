// Ways to handle a message that is too large to copy or to print at once.
#pragma once

#include <google/protobuf/message.h>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "common/status/status.h"

namespace coord::cli {

// Adds to `to` all but the fields of `from` that have these numbers.
void MergeAllBut(const google::protobuf::Message& from, absl::Span<const int> numbers,
                 google::protobuf::Message& to);

// Gives `write` the text of ToJson, a part at a time. Protobuf needs many times a text's size
// to print it, so the message's long lists go to it in batches.
absl::Status WriteJson(const google::protobuf::Message& message,
                       absl::FunctionRef<absl::Status(absl::string_view)> write);

}  // namespace coord::cli
