#include "common/text/suggestion.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/text/display.h"

namespace coord {
namespace {

size_t EditDistance(absl::string_view from, absl::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string DidYouMean(absl::string_view word, absl::Span<const std::string> known) {
  constexpr size_t kLongestWord = 64;
  word = word.substr(0, kLongestWord);
  const std::string* best = nullptr;
  std::pair least(std::max<size_t>(2, word.size() / 3) + 1, false);
  for (const std::string& candidate : known) {
    // "environment" for "env" is many edits away, but it is no accident.
    const bool extends = word.size() >= 3 &&
                         (absl::StartsWith(word, candidate) || absl::StartsWith(candidate, word));
    // It also wins a tie: "time" is "timeout", and not "file".
    const std::pair distance(std::min(EditDistance(word, candidate), extends ? 2 : SIZE_MAX),
                             !extends);
    if (distance >= least) continue;
    least = distance;
    best = &candidate;
  }
  return best == nullptr ? "" : absl::StrCat("; did you mean ", Quoted(*best), "?");
}

std::string Suggestion(absl::string_view word, absl::Span<const std::string> known) {
  const std::string meant = DidYouMean(word, known);
  return !meant.empty() || known.empty() ? meant : "; there are " + JoinSome(known, ", ", 16);
}

}  // namespace coord
