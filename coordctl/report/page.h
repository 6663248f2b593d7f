#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "absl/strings/string_view.h"

namespace coord {

// Puts `json` into a page that coord_page() built, where its script reads it with pageData().
// Whatever the JSON's strings hold stays data.
std::string PageWithData(absl::string_view page, absl::string_view json);

// With the proto field names. Zero values are left out, to keep the page small. The message's
// strings must be UTF-8.
std::string PageJson(const google::protobuf::Message& message);

}  // namespace coord
