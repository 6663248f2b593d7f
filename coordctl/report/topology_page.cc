#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text/json.h"
#include "coordctl/report/host_groups.h"
#include "coordctl/report/links.h"
#include "coordctl/report/page.h"
#include "coordctl/report/topology.h"

namespace coord {
namespace {

constexpr char kPage[] =
#include "topology_page.inc"
    ;

std::string Json(const v1::Topology& host) { return PageJson(host); }

std::string Json(const std::string& text) { return JsonString(text); }

std::string Json(const LinkKind& kind) {
  return absl::StrFormat(R"({"type":"%s","label":%s,"meaning":%s})", v1::LinkType_Name(kind.type),
                         Json(kind.label), Json(kind.meaning));
}

std::string Json(const HostGroup& group);

template <typename Range>
std::string JsonArray(const Range& items) {
  const auto append = [](std::string* out, const auto& item) { *out += Json(item); };
  return absl::StrCat("[", absl::StrJoin(items, ",", append), "]");
}

std::string Json(const HostGroup& group) {
  return absl::StrFormat(R"({"hardware":%s,"hosts":%s,"usual":%s,"differences":%s})",
                         Json(group.hardware), JsonArray(group.hosts),
                         group.usual ? absl::StrCat(*group.usual) : "null",
                         JsonArray(group.differences));
}

}  // namespace

// web/topology/model.js reads this.
std::string TopologyPage(const v1::ClusterTopology& cluster, const v1::CheckReport* check) {
  return PageWithData(
      kPage,
      absl::StrFormat(R"({"link_kinds":%s,"most_cards_with_links":%d,"groups":%s,"check":%s})",
                      JsonArray(kLinkKinds), kMostCardsWithLinks, JsonArray(GroupHosts(cluster)),
                      check == nullptr ? "null" : PageJson(*check)));
}

}  // namespace coord
