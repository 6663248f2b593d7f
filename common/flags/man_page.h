// A command's help, as man reads it.
#pragma once

#include <string>
#include <vector>

#include "common/flags/flags.h"

namespace coord {

// As a command's only argument, this makes it print its page. The build does that.
inline constexpr char kManPageFlag[] = "--man-page";

struct ManPage {
  std::string command;
  std::string description;
  std::string rest;  // What follows the flags.
  std::string footer;
  std::vector<Flags::Option> options;

  std::string Format() const;
};

}  // namespace coord
