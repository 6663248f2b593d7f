// A Topology's facts as short strings, so that a test can state a whole host in a few lines.
#pragma once

#include <map>
#include <string>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "coord/v1/hardware.pb.h"

namespace coord::test {

// An expression of `card` for every card, with spaces between.
#define EACH_CARD(host, expression)  \
  absl::StrJoin((host).cards(), " ", \
                [](std::string* out, const v1::Card& card) { absl::StrAppend(out, expression); })

// "c1" of "0000:c1:00.0".
inline std::string Bus(const v1::Card& card) {
  return card.bus_id().empty() ? "?" : card.bus_id().substr(5, 2);
}

// "1", or "~1" if assumed.
inline std::string Numa(const v1::Card& card) {
  return card.has_numa() ? absl::StrCat(card.numa_assumed() ? "~" : "", card.numa()) : "?";
}

// "HCCS", or "NVLINK2" with its lanes.
inline std::string LinkName(const v1::Link& link) {
  return absl::StrCat(absl::StripPrefix(v1::LinkType_Name(link.type()), "LINK_TYPE_"),
                      link.has_lanes() ? absl::StrCat(link.lanes()) : "",
                      link.switched() ? "/switched" : "");
}

inline v1::Link FindLink(const v1::Topology& host, uint32_t a, uint32_t b) {
  for (const v1::Link& link : host.links()) {
    if (link.a() == a && link.b() == b) return link;
  }
  return {};
}

inline std::string Between(const v1::Topology& host, uint32_t a, uint32_t b) {
  return LinkName(FindLink(host, a, b));
}

// "HCCS=12 SYS=16".
inline std::string LinkCounts(const v1::Topology& host) {
  std::map<std::string, int> counts;
  for (const v1::Link& link : host.links()) ++counts[LinkName(link)];
  return absl::StrJoin(counts, " ", absl::PairFormatter("="));
}

inline std::string Problems(const v1::Topology& host) {
  return absl::StrJoin(host.problems(), "\n");
}

}  // namespace coord::test
