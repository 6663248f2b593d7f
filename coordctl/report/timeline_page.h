#pragma once

#include <string>

#include "coord/v1/timeline.pb.h"

namespace coord {

// One page that works offline.
std::string TimelinePage(const v1::Timeline& timeline);

}  // namespace coord
