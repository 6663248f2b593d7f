#include "common/text/display.h"

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace coord {
namespace {

// The length of the printable UTF-8 character that `bytes` starts with, or 0.
size_t PrintableLength(absl::string_view bytes) {
  if (absl::ascii_isascii(bytes[0])) return absl::ascii_isprint(bytes[0]) ? 1 : 0;
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(kUtf8);
  wchar_t character = 0;
  std::mbstate_t state{};
  const size_t length = std::mbrtowc(&character, bytes.data(), bytes.size(), &state);
  const bool printable = length <= bytes.size() && std::iswprint(character) != 0;
  uselocale(previous);
  return printable ? length : 0;
}

}  // namespace

std::string Printable(absl::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    size_t length = 0;
    while (length < bytes.size() && absl::ascii_isprint(bytes[length])) ++length;
    if (length == 0) length = PrintableLength(bytes);
    if (length > 0) {
      text.append(bytes.data(), length);
    } else {
      text += absl::CHexEscape(bytes.substr(0, 1));
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string Abbreviated(absl::string_view utf8, size_t longest) {
  if (utf8.size() <= longest) return std::string(utf8);
  while (longest > 0 && (utf8[longest] & 0xC0) == 0x80) --longest;
  return absl::StrCat(utf8.substr(0, longest), "...");
}

std::string Quoted(absl::string_view bytes) {
  return absl::StrCat("'", Printable(Abbreviated(bytes, 200)), "'");
}

std::string ShellWord(absl::string_view bytes) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("%+,-./:=@_", c);
  };
  if (!bytes.empty() && std::ranges::all_of(bytes, plain)) return std::string(bytes);
  if (Printable(bytes) == bytes) {
    return absl::StrCat("'", absl::StrReplaceAll(bytes, {{"'", "'\\''"}}), "'");
  }
  return absl::StrCat("$'", Printable(absl::StrReplaceAll(bytes, {{"\\", "\\\\"}, {"'", "\\'"}})),
                      "'");
}

std::string Count(uint64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string JoinSome(absl::Span<const std::string> items, absl::string_view separator,
                     size_t most) {
  std::string text = absl::StrJoin(items.subspan(0, most), separator);
  if (items.size() > most) absl::StrAppend(&text, " and ", items.size() - most, " more");
  return text;
}

std::string FormatBytes(uint64_t bytes) {
  auto value = static_cast<double>(bytes);
  const char* unit = "B";
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (value < 1024) break;
    value /= 1024;
    unit = larger;
  }
  return absl::StrFormat("%.*f %s", value == static_cast<int64_t>(value) ? 0 : 1, value, unit);
}

std::string FormatElapsed(absl::Duration duration) {
  const absl::Duration precision = duration < absl::Seconds(1)   ? absl::Milliseconds(1)
                                   : duration < absl::Minutes(1) ? absl::Milliseconds(100)
                                                                 : absl::Seconds(1);
  const absl::Duration rounded = absl::Trunc(duration, precision);
  return rounded <= absl::ZeroDuration() ? "0s" : absl::FormatDuration(rounded);
}

}  // namespace coord
