#include "coordctl/report/page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace coord {

std::string PageWithData(absl::string_view page, absl::string_view json) {
  // Only a '<' can end a script element or open a comment in it, and JSON has one only in strings.
  const std::string element =
      absl::StrCat(R"(<script id="data" type="application/json">)",
                   absl::StrReplaceAll(json, {{"<", "\\u003c"}}), "</script>");
  return absl::StrReplaceAll(page, {{"<!--data-->", element}});
}

}  // namespace coord
