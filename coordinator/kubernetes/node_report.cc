#include "coordinator/kubernetes/node_report.h"

#include <google/protobuf/util/json_util.h>

#include <functional>
#include <map>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "common/health/problem.h"
#include "common/text/display.h"
#include "common/text/json.h"

namespace coord::kubernetes {
namespace {

using Kind = NodeReport::Kind;

constexpr char kCondition[] = "CardFault";
constexpr char kTaint[] = "coord/card-fault";
constexpr size_t kLongestMessage = 1000;

const std::string& TextAt(const Json& object, absl::string_view path) {
  return At(object, path).string_value();
}

std::string Serialised(const Json& value) {
  std::string text;
  (void)google::protobuf::util::MessageToJsonString(value, &text);  // It was read from JSON.
  return text;
}

struct Condition {
  std::string status;  // Empty: the node has no such condition.
  std::string reason;
  std::string message;
  std::string since;
};

Condition ConditionOf(const Json& node) {
  for (const Json& entry : At(node, "status.conditions").list_value().values()) {
    if (TextAt(entry, "type") != kCondition) continue;
    return {TextAt(entry, "status"), TextAt(entry, "reason"), TextAt(entry, "message"),
            TextAt(entry, "lastTransitionTime")};
  }
  return {};
}

Condition NextCondition(const Condition& old, const NodeReport& report, const std::string& now) {
  if (report.kind == Kind::kRemoved) return {};
  if (report.kind == Kind::kSilent && old.status == "True") return old;
  Condition next = report.kind == Kind::kFaulty  ? Condition{"True", "CardIsFaulty"}
                   : report.kind == Kind::kSound ? Condition{"False", "CardsAreSound"}
                                                 : Condition{"Unknown", "AgentIsSilent"};
  next.message = report.message;
  next.since = next.status == old.status ? old.since : now;
  return next;
}

std::string ConditionPatch(const Condition& condition, const std::string& now) {
  const std::string members =
      condition.status.empty()
          ? R"("$patch":"delete")"
          : absl::Substitute(R"("status":"$0","reason":$1,"message":$2,)"
                             R"("lastTransitionTime":$3,"lastHeartbeatTime":"$4")",
                             condition.status, JsonString(condition.reason),
                             JsonString(condition.message), JsonString(condition.since), now);
  return absl::Substitute(R"({"status":{"conditions":[{"type":"$0",$1}]}})", kCondition, members);
}

absl::Status Announce(ApiClient& api, const Json& node, const Condition& old, const Condition& next,
                      const std::string& now) {
  const std::string& name = TextAt(node, "metadata.name");
  // Named after the change, so that a second try at the same change adds no second event.
  const size_t change =
      std::hash<std::string>()(absl::StrCat(old.since, old.message, next.message));
  const absl::Status status =
      api.Create("/api/v1/namespaces/default/events",
                 absl::Substitute(
                     R"({"metadata":{"name":$0},"source":{"component":"coordd"},"count":1,)"
                     R"("involvedObject":{"apiVersion":"v1","kind":"Node","name":$1,"uid":$2},)"
                     R"("type":"$3","reason":"$4","message":$5,)"
                     R"("firstTimestamp":"$6","lastTimestamp":"$6"})",
                     JsonString(absl::StrCat(name, ".", absl::Hex(change))), JsonString(name),
                     JsonString(TextAt(node, "metadata.uid")),
                     next.status == "True" ? "Warning" : "Normal", next.reason,
                     JsonString(next.message), now))
          .status();
  return absl::IsAborted(status) ? absl::OkStatus() : status;
}

// Taints can only be written as a whole list. Naming the version that was read makes the write fail
// if anyone else has changed the node since.
absl::Status SetTaint(ApiClient& api, const std::string& path, const Json& node, bool wanted) {
  std::vector<std::string> taints;
  bool present = false;
  for (const Json& taint : At(node, "spec.taints").list_value().values()) {
    const bool ours = TextAt(taint, "key") == kTaint;
    present = present || ours;
    if (!ours) taints.push_back(Serialised(taint));
  }
  if (present == wanted) return absl::OkStatus();
  if (wanted) taints.push_back(absl::Substitute(R"({"key":"$0","effect":"NoSchedule"})", kTaint));
  return api
      .Patch(path, absl::Substitute(R"({"metadata":{"resourceVersion":$0},"spec":{"taints":[$1]}})",
                                    JsonString(TextAt(node, "metadata.resourceVersion")),
                                    absl::StrJoin(taints, ",")))
      .status();
}

}  // namespace

NodeReport ReportOn(const v1::Node& node, const v1::Topology& topology) {
  if (node.state() != v1::NODE_STATE_READY) return {Kind::kSilent, "coord's agent is silent"};
  // One reason for each card. A drain is someone's choice, and MIG a setting: neither is a fault.
  std::map<int64_t, std::string> faults;
  constexpr int64_t kHost = -1;
  const auto is_quarantine = [](const std::string& why) {
    return absl::StartsWith(why, "quarantined") || absl::StrContains(why, "; quarantined");
  };
  for (const v1::HealthProblem& problem : topology.health()) {
    if (!IsFault(problem)) continue;
    faults.emplace(problem.has_card() ? int64_t{problem.card().index()} : kHost,
                   absl::StrCat(problem.summary(), " (", problem.code(), ")"));
  }
  if (is_quarantine(topology.excluded())) faults.emplace(kHost, topology.excluded());
  for (const v1::Card& card : topology.cards()) {
    if (is_quarantine(card.excluded())) faults.emplace(card.index(), card.excluded());
    if (!card.unusable().empty() && !card.withheld() && !card.mig_enabled()) {
      faults.emplace(card.index(), card.unusable());
    }
  }
  if (faults.empty()) return {Kind::kSound, "coord knows of no faulty card"};
  std::vector<std::string> parts;
  parts.reserve(faults.size());
  for (const auto& [card, why] : faults) {
    parts.push_back(absl::StrCat(card == kHost ? "host" : absl::StrCat("card ", card), ": ", why));
  }
  return {Kind::kFaulty, Abbreviated(Printable(JoinSome(parts, "; ")), kLongestMessage)};
}

absl::Status Publish(ApiClient& api, const std::string& name, const NodeReport& report,
                     bool manage_taint) {
  const std::string path = "/api/v1/nodes/" + name;
  const std::string now = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
  ASSIGN_OR_RETURN(Json node, api.Get(path + "/status"));
  const Condition old = ConditionOf(node);
  const Condition next = NextCondition(old, report, now);
  const bool faulty = next.status == "True";
  absl::Status announced;
  if (next.status != old.status || next.message != old.message) {
    // First, while the object still shows that there is news. A refusal holds up nothing else.
    if (faulty || (old.status == "True" && next.status == "False")) {
      announced = Announce(api, node, old, next, now);
      if (absl::IsUnavailable(announced)) return announced;
    }
    ASSIGN_OR_RETURN(node, api.Patch(path + "/status", ConditionPatch(next, now)));
  }
  if (manage_taint) RETURN_IF_ERROR(SetTaint(api, path, node, faulty));
  return announced;
}

}  // namespace coord::kubernetes
