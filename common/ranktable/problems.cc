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
  std::vector<std::string> lines;
  lines.reserve(errors.size());
  for (const Problem& error : errors) lines.push_back(error.Describe(file));
  return absl::FailedPreconditionError(absl::StrCat(heading, ":\n  ", JoinSome(lines, "\n  ")));
}

}  // namespace coord::ranktable
