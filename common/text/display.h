// Text for people to read: in messages, tables and logs.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"

namespace coord {

// What editors on Windows put at the start of a file.
inline constexpr absl::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Valid UTF-8 on one line: control characters and stray bytes become escapes such as \n and \x1b,
// so that a user's text cannot drive the terminal or break a table.
std::string Printable(absl::string_view bytes);

// At most `longest` bytes of UTF-8, and then "..." if that is not all.
std::string Abbreviated(absl::string_view utf8, size_t longest);

// Printable, in single quotes, and cut short if it is long.
std::string Quoted(absl::string_view bytes);

// A printable word that a shell would read back as `bytes`.
std::string ShellWord(absl::string_view bytes);

// "1 node", "3 nodes".
std::string Count(uint64_t count, absl::string_view noun);

// "a, b, c and 7 more". Capped, as a message must stay short on a large cluster.
std::string JoinSome(absl::Span<const std::string> items, absl::string_view separator = ", ",
                     size_t most = 8);

// "512 B", "1.5 GiB".
std::string FormatBytes(uint64_t bytes);

// "45ms", "1.5s", "2h3m4s".
std::string FormatElapsed(absl::Duration duration);

}  // namespace coord
