#include "common/ranktable/problems.h"

#include <algorithm>

#include "common/text/display.h"

namespace coord::ranktable {

std::string Problem::Describe(absl::string_view file, absl::string_view label) const {
  if (position.line == 0) return absl::StrCat(label, message);
  return absl::StrCat(Printable(file), ":", position.line, ":", position.column, ": ", label,
                      message);
}

void Problems::SortByPosition() {
  for (std::vector<Problem>* list : {&errors, &warnings})
    std::ranges::stable_sort(*list, {}, &Problem::position);
}

absl::Status Problems::ToStatus(absl::string_view heading, absl::string_view file) const {
  if (errors.empty()) return absl::OkStatus();
  constexpr size_t kMostShown = 8;
  std::string text = absl::StrCat(heading, ":");
  for (size_t i = 0; i < std::min(errors.size(), kMostShown); ++i)
    absl::StrAppend(&text, "\n  ", errors[i].Describe(file));
  if (error_count > kMostShown) absl::StrAppend(&text, " and ", error_count - kMostShown, " more");
  return absl::FailedPreconditionError(text);
}

}  // namespace coord::ranktable
