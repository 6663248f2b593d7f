#include "coordctl/report/page.h"

#include <google/protobuf/util/json_util.h>

#include <tuple>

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

std::string PageJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  std::ignore = google::protobuf::util::MessageToJsonString(message, &json, options);
  return json;
}

}  // namespace coord
