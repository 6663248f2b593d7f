#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace coord {

// Puts `json` into a page that coord_page() built, where its script reads it with pageData().
// Whatever the JSON's strings hold stays data.
std::string PageWithData(absl::string_view page, absl::string_view json);

}  // namespace coord
