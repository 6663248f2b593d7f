#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <tuple>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "coordctl/report/host_groups.h"
#include "coordctl/report/links.h"
#include "coordctl/report/page.h"
#include "coordctl/report/topology.h"

namespace coord {
namespace {

constexpr char kPage[] =
#include "topology_page.inc"
    ;

// Zero values are left out, to keep the page small.
std::string Json(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  // Only text that is not UTF-8 could fail, and GroupHosts leaves none.
  std::ignore = google::protobuf::util::MessageToJsonString(message, &json, options);
  return json;
}

std::string Json(const std::string& text) {
  google::protobuf::Value value;
  value.set_string_value(text);
  return Json(value);
}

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
std::string TopologyPage(const v1::ClusterTopology& cluster) {
  return PageWithData(
      kPage,
      absl::StrFormat(R"({"link_kinds":%s,"most_cards_with_links":%d,"groups":%s})",
                      JsonArray(kLinkKinds), kMostCardsWithLinks, JsonArray(GroupHosts(cluster))));
}

}  // namespace coord
