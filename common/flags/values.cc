#include "common/flags/values.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text/display.h"

namespace coord {

absl::StatusOr<uint32_t> ParseCount(absl::string_view text) {
  uint32_t count = 0;
  if (absl::SimpleAtoi(text, &count) && count > 0) return count;
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not a whole number from 1 up"));
}

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  constexpr absl::Duration kLongest = absl::Hours(24 * 3650);
  absl::string_view number = text;
  const absl::Duration unit =
      absl::ConsumeSuffix(&number, "d") ? absl::Hours(24) : absl::Seconds(1);
  absl::Duration duration = absl::InfiniteDuration();
  if (double count = 0; absl::SimpleAtod(number, &count)) {
    duration = count * unit;
  } else {
    absl::ParseDuration(text, &duration);
  }
  if (duration >= absl::ZeroDuration() && duration <= kLongest) return duration;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not a duration such as 30s, 5m, 1h30m or 2d"));
}

absl::StatusOr<uint64_t> ParseBytes(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  absl::string_view number = absl::StripSuffix(absl::StripSuffix(lower, "b"), "i");
  const size_t unit =
      number.empty() ? std::string::npos : absl::string_view("kmgt").find(number.back());
  const int shift = unit == std::string::npos ? 0 : 10 * static_cast<int>(unit + 1);
  if (shift > 0) number.remove_suffix(1);
  uint64_t count = 0;
  if (absl::SimpleAtoi(number, &count) && count <= (UINT64_MAX >> shift)) return count << shift;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not a size such as 512M or 10G"));
}

absl::Status ParseLabels(absl::string_view text, std::map<std::string, std::string>& labels) {
  for (const absl::string_view label : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(absl::StripAsciiWhitespace(label), absl::MaxSplits('=', 1));
    if (parts.first.empty() || parts.second.empty() || Printable(label) != label) {
      return absl::InvalidArgumentError(absl::StrCat(Quoted(label), " is not KEY=VALUE"));
    }
    labels[parts.first] = parts.second;
  }
  return absl::OkStatus();
}

}  // namespace coord
