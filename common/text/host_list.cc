#include "common/text/host_list.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr size_t kLongestName = 253;

// Takes the digits at the front of `text`, and returns them without leading zeros.
absl::string_view TakeNumber(absl::string_view& text) {
  absl::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  return digits;
}

absl::Status Expand(const std::string& prefix, absl::string_view rest,
                    std::vector<std::string>& names) {
  const size_t open = rest.find('[');
  if (open == absl::string_view::npos || prefix.size() > kLongestName) {
    if (names.size() == kMaxHosts) {
      return absl::InvalidArgumentError(absl::StrCat("more than ", kMaxHosts, " hosts"));
    }
    return CheckNodeName(names.emplace_back(absl::StrCat(prefix, rest)));
  }
  const size_t close = rest.find(']', open);
  if (close == absl::string_view::npos) return absl::InvalidArgumentError("a '[' is not closed");
  for (absl::string_view range : absl::StrSplit(rest.substr(open + 1, close - open - 1), ',')) {
    range = absl::StripAsciiWhitespace(range);
    const size_t dash = range.find('-');
    const absl::string_view first_text = range.substr(0, dash);
    uint32_t first = 0;
    uint32_t last = 0;
    if (!absl::SimpleAtoi(first_text, &first) || !absl::SimpleAtoi(range.substr(dash + 1), &last) ||
        first > last) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(range), " is not a number or a rising range; write n[1-4,7]"));
    }
    for (uint64_t number = first; number <= last; ++number) {
      const std::string longer =
          absl::StrFormat("%s%s%0*d", prefix, rest.substr(0, open), first_text.size(), number);
      RETURN_IF_ERROR(Expand(longer, rest.substr(close + 1), names));
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool NaturalOrder::operator()(absl::string_view a, absl::string_view b) const {
  absl::string_view left = a;
  absl::string_view right = b;
  while (!left.empty() && !right.empty()) {
    if (absl::ascii_isdigit(left[0]) && absl::ascii_isdigit(right[0])) {
      const absl::string_view x = TakeNumber(left);
      const absl::string_view y = TakeNumber(right);
      if (x != y) return std::pair(x.size(), x) < std::pair(y.size(), y);
    } else if (left[0] != right[0]) {
      return left[0] < right[0];
    } else {
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return left.empty() && right.empty() ? a < b : left.empty();
}

absl::Status CheckNodeName(absl::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  };
  if (!name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(Quoted(name), " is not a node name: use 1 to ",
                                                 kLongestName,
                                                 " letters, digits, '.', '-' or '_'"));
}

absl::StatusOr<std::vector<std::string>> ParseHostList(absl::string_view text) {
  std::vector<std::string> names;
  bool in_brackets = false;
  for (size_t start = 0, at = 0; at <= text.size(); ++at) {
    if (at < text.size()) {
      if (text[at] == '[' || text[at] == ']') in_brackets = text[at] == '[';
      if (in_brackets || (text[at] != ',' && !absl::ascii_isspace(text[at]))) continue;
    }
    if (at > start) RETURN_IF_ERROR(Expand("", text.substr(start, at - start), names));
    start = at + 1;
  }
  if (names.empty()) return absl::InvalidArgumentError("the host list is empty");
  absl::flat_hash_set<absl::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) {
      return absl::InvalidArgumentError(absl::StrCat(name, " is listed twice"));
    }
  }
  return names;
}

}  // namespace coord
