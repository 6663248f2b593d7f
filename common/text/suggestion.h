// What a mistyped word was meant to be.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace coord {

// "; did you mean 'nodes'?" if one of `known` is close to `word`, and else nothing.
std::string DidYouMean(absl::string_view word, absl::Span<const std::string> known);

// The same, or else a short list of `known`.
std::string Suggestion(absl::string_view word, absl::Span<const std::string> known);

}  // namespace coord
