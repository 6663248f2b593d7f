// The output of a tool, as it arrives after a terminal, an editor and a ticket system.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/status/status.h"

namespace coord {

struct Line {
  size_t number = 0;  // From 1.
  std::string text;
};
using Lines = absl::Span<const Line>;

// The lines that hold something, without byte order marks and terminal escapes, printable, and with
// one space between words. InvalidArgument: the bytes are not text.
absl::StatusOr<std::vector<Line>> CleanLines(absl::string_view text);

// InvalidArgument, "line 3: `message`". The caller adds the file's name.
absl::Status LineError(const Line& line, absl::string_view message);

// The error for text that holds nothing like `expected`.
absl::Status ForeignText(Lines lines, absl::string_view expected);

// Removes the first line and returns it.
const Line& TakeLine(Lines& lines);

std::vector<std::string> Words(absl::string_view text);

struct Field {
  std::string key;  // In lower case.
  std::string value;
};

// Splits "Key : value" at the first `separator`.
std::optional<Field> SplitField(const Line& line, char separator = ':');

}  // namespace coord
