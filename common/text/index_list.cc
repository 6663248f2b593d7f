#include "common/text/index_list.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"

namespace coord {

absl::StatusOr<IndexList> ParseIndexList(absl::string_view text) {
  std::vector<std::pair<uint32_t, uint32_t>> ranges;
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const size_t dash = item.find('-');
    auto& [first, last] = ranges.emplace_back();
    if (!absl::SimpleAtoi(item.substr(0, dash), &first) ||
        !absl::SimpleAtoi(item.substr(dash + 1), &last) || first > last || last > kMaxListIndex) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(item), " is not a number or a rising range up to ", kMaxListIndex,
                       "; write a list such as 0-3,8"));
    }
  }
  std::ranges::sort(ranges);
  IndexList indexes;
  for (const auto& [first, last] : ranges) {
    const uint32_t unseen = indexes.empty() ? 0 : indexes.back() + 1;
    for (uint32_t index = std::max(first, unseen); index <= last; ++index) indexes.push_back(index);
  }
  return indexes;
}

std::string FormatIndexList(absl::Span<const uint32_t> ascending) {
  std::string text;
  for (size_t first = 0, last = 0; first < ascending.size(); first = ++last) {
    while (last + 1 < ascending.size() && ascending[last + 1] == ascending[last] + 1) ++last;
    absl::StrAppend(&text, text.empty() ? "" : ",", ascending[first]);
    if (last > first) absl::StrAppend(&text, "-", ascending[last]);
  }
  return text;
}

}  // namespace coord
