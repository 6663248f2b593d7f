#include "common/hardware/lines.h"

#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"

namespace coord {

absl::StatusOr<std::vector<Line>> CleanLines(absl::string_view text) {
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError("line 1: this is binary or UTF-16; save it as UTF-8 text");
  }
  // Styles and window titles. nvidia-smi underlines its header, and a paste may drop the ESC.
  static constexpr LazyRE2 kEscape = {
      R"(\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\n]*\x07|\x1b\(B|(?:\^\[|\x{FFFD})?\[[04]m)"};
  std::string plain = absl::StrReplaceAll(text, {{"\r\n", "\n"},
                                                 {"\r", "\n"},
                                                 {"\t", " "},
                                                 {"\uFEFF", ""},
                                                 {"\u00A0", " "},
                                                 {"\uFF1A", ":"}});
  RE2::GlobalReplace(&plain, *kEscape, "");

  std::vector<Line> lines;
  size_t number = 0;
  for (const absl::string_view raw : absl::StrSplit(plain, '\n')) {
    Line line{++number, Printable(raw)};
    absl::RemoveExtraAsciiWhitespace(&line.text);
    if (!line.text.empty()) lines.push_back(std::move(line));
  }
  return lines;
}

absl::Status LineError(const Line& line, absl::string_view message) {
  return absl::InvalidArgumentError(absl::StrCat("line ", line.number, ": ", message));
}

absl::Status ForeignText(Lines lines, absl::string_view expected) {
  return LineError(lines.empty() ? Line{1} : lines[0],
                   absl::StrCat("expected ", expected, ", but found ",
                                lines.empty() ? "nothing" : Quoted(lines[0].text)));
}

const Line& TakeLine(Lines& lines) {
  const Line& first = lines.front();
  lines.remove_prefix(1);
  return first;
}

std::vector<std::string> Words(absl::string_view text) {
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

std::optional<Field> SplitField(const Line& line, char separator) {
  const absl::string_view text = line.text;
  const size_t at = text.find(separator);
  if (at == absl::string_view::npos) return std::nullopt;
  return Field{absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(0, at))),
               std::string(absl::StripAsciiWhitespace(text.substr(at + 1)))};
}

}  // namespace coord
