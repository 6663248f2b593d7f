#include "coordinator/service/health_service.h"

#include <algorithm>
#include <set>

#include "common/health/problem.h"
#include "common/os/clock.h"
#include "common/rpc/health_methods.h"
#include "common/text/display.h"
#include "common/text/host_names.h"
#include "coordinator/fleet/exclusions.h"
#include "coordinator/fleet/room.h"
#include "coordinator/placement/offer.h"

namespace coord {
namespace {

constexpr size_t kMostTargets = 100'000;
// On a large cluster heartbeats are a little over two ticks apart, so three can fall between them.
constexpr int kSilentTicks = 4;

using Hosts = std::set<std::string, NaturalOrder>;

std::optional<v1::HealthProblem> GradeConnection(const Fleet::Member& member,
                                                 absl::Duration timeout) {
  constexpr char kAdvice[] = "check the host, its network and its coord-agent";
  if (member.node.state() == v1::NODE_STATE_LOST) {
    return MakeProblem("node-lost", v1::SEVERITY_FAULT, "the node is lost", kAdvice,
                       "silent for more than " + FormatElapsed(timeout));
  }
  if (member.node.state() == v1::NODE_STATE_DISCONNECTED || member.silent_ticks >= kSilentTicks) {
    return MakeProblem("node-silent", v1::SEVERITY_WARNING, "the node is silent", kAdvice,
                       member.control ? "its heartbeats are late" : "its agent is not connected");
  }
  if (member.node.state() == v1::NODE_STATE_DISCOVERING) {
    return MakeProblem("node-discovering", v1::SEVERITY_WARNING,
                       "the node has yet to say what hardware it has",
                       "wait: a driver may take 30s to start");
  }
  return std::nullopt;
}

v1::NodeHealthReport Describe(const Fleet::Member& member, absl::Duration timeout) {
  v1::NodeHealthReport node;
  node.set_name(member.name());
  node.set_state(member.node.state());
  node.set_cards(member.node.cards());
  if (const auto connection = GradeConnection(member, timeout)) *node.add_problems() = *connection;
  const int64_t offset_ns = member.clock_offset_ns();
  for (v1::HealthProblem problem : member.topology.health()) {
    if (problem.has_card()) problem.mutable_card()->set_node(member.name());
    problem.set_first_seen_ns(OnOurClock(problem.first_seen_ns(), offset_ns));
    problem.set_last_seen_ns(OnOurClock(problem.last_seen_ns(), offset_ns));
    *node.add_problems() = std::move(problem);
  }
  SortWorstFirst(*node.mutable_problems());
  return node;
}

absl::StatusOr<v1::HealthReport> GetHealth(const Services& services,
                                           const v1::GetHealthRequest& request) {
  const Hosts wanted(request.hosts().begin(), request.hosts().end());
  for (const std::string& name : wanted) RETURN_IF_ERROR(services.fleet.Get(name).status());
  const auto is_wanted = [&](const std::string& name) {
    return wanted.empty() || wanted.contains(name);
  };
  v1::HealthReport report;
  report.set_time_ns(WallNanos());
  ASSIGN_OR_RETURN(Exclusions::List exclusions, services.exclusions.All());
  for (v1::Exclusion& exclusion : exclusions) {
    if (is_wanted(exclusion.node())) *report.add_exclusions() = std::move(exclusion);
  }
  std::vector<std::string> over_cap;
  for (const auto& [name, member] : services.fleet.members()) {
    if (!is_wanted(name)) continue;
    *report.add_nodes() = Describe(member, services.fleet.node_timeout());
    if (services.exclusions.over_cap().contains(name)) over_cap.push_back(name);
  }
  if (!over_cap.empty()) {
    report.add_warnings(absl::StrCat(
        "passive health has reached its cap of ", services.exclusions.Cap(),
        " quarantines; look for a common cause, such as a driver update. Further faulty cards, on ",
        FoldHostNames(over_cap), ", are kept out only while their faults last"));
  }
  return report;
}

absl::Status CheckSize(const v1::DrainRequest& request) {
  if (request.hosts().empty()) return absl::InvalidArgumentError("name a node");
  if (size_t{1} * request.hosts_size() * std::max(1, request.cards_size()) <= kMostTargets)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("name at most ", kMostTargets, " nodes or cards at a time"));
}

bool Names(const v1::DrainRequest& request, uint32_t card) {
  return request.cards().empty() || std::ranges::count(request.cards(), card) > 0;
}

absl::StatusOr<v1::DrainResponse> Drain(const Services& services, const Identity& caller,
                                        const v1::DrainRequest& request) {
  RETURN_IF_ERROR(CheckSize(request));
  const std::vector<std::string> hosts(request.hosts().begin(), request.hosts().end());
  ASSIGN_OR_RETURN(const std::vector<NodeView> nodes, services.room.View(hosts));
  std::vector<std::string> busy;
  for (const NodeView& node : nodes) {
    const auto is_named = [&](const auto& holder) { return Names(request, holder.first); };
    if (request.cards().empty() ? !node.slots.empty() : std::ranges::any_of(node.holders, is_named))
      busy.push_back(node.name());
  }
  ASSIGN_OR_RETURN(const Exclusions::List drains, services.exclusions.Drain(caller.name, request));
  v1::DrainResponse response;
  response.mutable_changed()->Assign(drains.begin(), drains.end());
  if (!busy.empty()) {
    response.add_warnings(absl::StrCat("jobs go on running on ", FoldHostNames(busy),
                                       "; see coordctl nodes, and end them with coordctl stop"));
  }
  return response;
}

absl::StatusOr<v1::DrainResponse> Undrain(const Services& services, const Identity& caller,
                                          const v1::DrainRequest& request) {
  RETURN_IF_ERROR(CheckSize(request));
  ASSIGN_OR_RETURN(const Exclusions::List before, services.exclusions.All());
  ASSIGN_OR_RETURN(const Exclusions::List released,
                   services.exclusions.Release(caller.name, request));
  v1::DrainResponse response;
  response.mutable_changed()->Assign(released.begin(), released.end());
  // Whoever ends a drain may not know that there was a quarantine as well.
  std::set<std::string> places;
  for (const v1::Exclusion& one : released) places.insert(PlaceOf(one));
  for (const v1::Exclusion& one : before) {
    if (one.kind() == v1::EXCLUSION_KIND_QUARANTINE && !one.absent() &&
        places.contains(PlaceOf(one)))
      response.add_warnings(absl::StrCat(PlaceOf(one), " was quarantined: ", one.reason()));
  }
  for (const std::string& name : Hosts(request.hosts().begin(), request.hosts().end())) {
    const Fleet::Member* member = services.fleet.Find(name);
    if (member == nullptr) continue;
    if (!member->topology.excluded().empty())
      response.add_warnings(absl::StrCat(name, " is still ", member->topology.excluded()));
    for (const v1::Card* card : OwnCards(member->topology)) {
      const std::string place = absl::StrCat(name, " card ", card->index());
      if (!Names(request, card->index())) continue;
      if (!card->excluded().empty()) {
        response.add_warnings(
            absl::StrCat(place, " is still ", card->excluded(),
                         request.cards().empty() ? "; undrain it with --cards" : ""));
      } else if (!request.cards().empty() && !card->unusable().empty()) {
        response.add_warnings(absl::StrCat(place, " is still unusable: ", card->unusable()));
      }
    }
  }
  return response;
}

}  // namespace

void AddHealthRoutes(rpc::Router& router, const Services& services) {
  router.HandleUnary(
      rpc::kGetHealth, Role::kUser,
      [&services](const Identity&, const auto& request) { return GetHealth(services, request); });
  router.HandleUnary(rpc::kDrain, Role::kAdmin, std::bind_front(Drain, std::cref(services)));
  router.HandleUnary(rpc::kUndrain, Role::kAdmin, std::bind_front(Undrain, std::cref(services)));
}

}  // namespace coord
