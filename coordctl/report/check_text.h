#pragma once

#include <string>

#include "coord/v1/check.pb.h"

namespace coord {

// The report of `coordctl check`, for the terminal and the log.
std::string CheckText(const v1::CheckReport& report);

}  // namespace coord
