#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "coord/v1/health.pb.h"

namespace coord {

// "gpu07", "gpu07 card 3".
inline std::string PlaceOf(const v1::Exclusion& exclusion) {
  if (!exclusion.has_card()) return exclusion.node();
  return absl::StrCat(exclusion.node(), " card ", exclusion.card().index());
}

}  // namespace coord
