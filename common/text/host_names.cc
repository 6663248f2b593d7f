#include "common/text/host_names.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace coord {
namespace {

// A name, cut around its last number.
struct NumberedName {
  absl::string_view prefix;
  absl::string_view digits;
  absl::string_view suffix;
  uint32_t number = 0;
};

std::optional<NumberedName> CutAtNumber(absl::string_view name) {
  constexpr absl::string_view kDigits = "0123456789";
  const size_t last = name.find_last_of(kDigits);
  if (last == absl::string_view::npos) return std::nullopt;
  const size_t first = name.find_last_not_of(kDigits, last) + 1;
  NumberedName cut{name.substr(0, first), name.substr(first, last + 1 - first),
                   name.substr(last + 1)};
  if (!absl::SimpleAtoi(cut.digits, &cut.number)) return std::nullopt;
  return cut;
}

// "08-10,12". A range keeps the padding of its first number.
std::string Ranges(const std::vector<NumberedName>& names) {
  std::vector<std::string> ranges;
  for (size_t first = 0, end = 1; first < names.size(); first = end++) {
    while (end < names.size() &&
           names[end].digits == absl::StrFormat("%0*d", names[first].digits.size(),
                                                uint64_t{names[end - 1].number} + 1)) {
      ++end;
    }
    ranges.emplace_back(names[first].digits);
    if (end > first + 1) absl::StrAppend(&ranges.back(), "-", names[end - 1].digits);
  }
  return absl::StrJoin(ranges, ",");
}

}  // namespace

std::string FoldHostNames(absl::Span<const std::string> names) {
  std::vector<std::string> folded;
  while (!names.empty()) {
    std::vector<NumberedName> run;
    for (const std::string& name : names) {
      const std::optional<NumberedName> cut = CutAtNumber(name);
      if (!cut) break;
      if (!run.empty() && (cut->prefix != run[0].prefix || cut->suffix != run[0].suffix)) break;
      run.push_back(*cut);
    }
    folded.push_back(run.size() < 2
                         ? names[0]
                         : absl::StrCat(run[0].prefix, "[", Ranges(run), "]", run[0].suffix));
    names.remove_prefix(std::max<size_t>(run.size(), 1));
  }
  return absl::StrJoin(folded, ",");
}

}  // namespace coord
