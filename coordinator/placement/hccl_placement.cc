#include "coordinator/placement/hccl_placement.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "common/job/hccl.h"
#include "common/net/address.h"
#include "common/ranktable/rules.h"
#include "common/text/display.h"
#include "common/text/index_list.h"
#include "coordinator/placement/placement.h"
#include "coordinator/placement/table_match.h"

namespace coord {
namespace {

using ranktable::Server;

absl::Status SettleMode(v1::HcclSpec& hccl) {
  hccl.clear_chief_node();
  const bool has_table = !hccl.rank_table().empty();
  const bool has_chief = !hccl.chief_ip().empty() || hccl.chief_port() != 0;
  if (hccl.mode() == v1::HCCL_MODE_UNSPECIFIED && (has_table || has_chief))
    hccl.set_mode(has_table ? v1::HCCL_MODE_RANKTABLE : v1::HCCL_MODE_CHIEF);
  if (has_table && hccl.mode() != v1::HCCL_MODE_RANKTABLE)
    return absl::InvalidArgumentError("--rank-table goes with --hccl ranktable only");
  if (has_chief && hccl.mode() != v1::HCCL_MODE_CHIEF)
    return absl::InvalidArgumentError("--chief-ip and --chief-port go with --hccl chief only");
  if (hccl.chief_port() > kHighestHcclPort) {
    return absl::InvalidArgumentError(absl::StrCat("--chief-port is ", hccl.chief_port(),
                                                   "; HCCL takes ports up to ", kHighestHcclPort));
  }
  return absl::OkStatus();
}

// A flag that shapes the job may repeat what the table says, but not differ from it.
absl::Status CheckAgreement(const v1::JobSpec& spec, const std::vector<SeatedServer>& seats) {
  const auto differs = [&](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(parts..., " in ", spec.hccl().rank_table(),
                                                   "; with --rank-table, leave that flag out"));
  };
  if (spec.no_cards() || spec.cards_per_rank() > 1 || spec.all_cards_per_rank())
    return absl::InvalidArgumentError("--rank-table gives each rank exactly one card");
  if (spec.nodes() > 0 && spec.nodes() != seats.size())
    return differs("--nodes is ", spec.nodes(), ", not the ", Count(seats.size(), "server"));
  if (!spec.hosts().empty() && static_cast<size_t>(spec.hosts_size()) != seats.size()) {
    return differs("--hosts lists ", spec.hosts_size(), ", not the ",
                   Count(seats.size(), "server"));
  }
  absl::flat_hash_map<absl::string_view, uint32_t> pinned;
  for (int i = 0; i < std::min(spec.pins_size(), spec.hosts_size()); ++i)
    pinned[spec.hosts(i)] = spec.pins(i).ranks();
  size_t ranks = 0;
  for (const auto& [server, view] : seats) {
    const IndexList cards = ranktable::DeviceIds(*server);
    ranks += cards.size();
    for (const uint32_t asked : {spec.ranks_per_node(), pinned[view->name()]}) {
      if (asked == 0 || asked == cards.size()) continue;
      return differs("the job asks for ", Count(asked, "rank"), " on ", view->name(),
                     ", which has ", cards.size());
    }
    if (!spec.cards().empty() && !std::ranges::includes(spec.cards(), cards)) {
      return differs("--cards is ", FormatIndexList(spec.cards()), ", but ", view->name(),
                     " has cards ", FormatIndexList(cards));
    }
  }
  if (spec.ranks() > 0 && spec.ranks() != ranks)
    return differs("--ranks is ", spec.ranks(), ", not the ", Count(ranks, "rank"));
  return absl::OkStatus();
}

// Placement deals cards out in ascending order, and a table need not.
void DealAsInTable(const Server& server, bool cpus_follow_cards, v1::NodePlan& node) {
  const google::protobuf::RepeatedPtrField<v1::RankPlan> ascending = node.ranks();
  for (const ranktable::Device& device : server.devices) {
    const auto dealt = std::ranges::find(ascending, *device.id.value,
                                         [](const v1::RankPlan& rank) { return rank.cards(0); });
    v1::RankPlan& rank = *node.mutable_ranks(*device.rank.value - ascending[0].rank());
    *rank.mutable_cards() = dealt->cards();
    if (!cpus_follow_cards) continue;
    rank.set_cpus(dealt->cpus());
    *rank.mutable_numa() = dealt->numa();
  }
}

absl::StatusOr<v1::Plan> PlaceByTable(v1::JobSpec& spec, absl::string_view text,
                                      const std::vector<NodeView>& cluster) {
  const std::string& file = spec.hccl().rank_table();
  ranktable::Problems problems;
  ranktable::RankTable table = ranktable::Read(text, problems);
  ranktable::CheckRules(table, {}, problems);
  RETURN_IF_ERROR(problems.ToStatus("HCCL would not take this rank table", file));
  ASSIGN_OR_RETURN(const std::vector<const NodeView*> candidates, Candidates(spec, cluster));
  const std::vector<SeatedServer> seats = MatchTable(table, candidates, problems);
  RETURN_IF_ERROR(problems.ToStatus("the rank table does not fit this cluster", file));
  RETURN_IF_ERROR(CheckAgreement(spec, seats));

  spec.clear_ranks();
  spec.clear_ranks_per_node();
  spec.clear_hosts();
  spec.clear_pins();
  for (const auto& [server, view] : seats) {
    spec.add_hosts(view->name());
    const IndexList cards = ranktable::DeviceIds(*server);
    spec.add_pins()->mutable_cards()->Add(cards.begin(), cards.end());
  }
  ASSIGN_OR_RETURN(v1::Plan plan, Place(spec, cluster));
  for (int i = 0; i < plan.nodes_size(); ++i)
    DealAsInTable(*seats[i].server, spec.bind() != v1::BIND_MODE_LISTS, *plan.mutable_nodes(i));
  return plan;
}

// With no worker at the chief's address, every rank would wait for a chief that never starts.
absl::StatusOr<v1::Plan> PlaceWithChief(v1::JobSpec& spec, const std::vector<NodeView>& cluster,
                                        const v1::Plan& earlier) {
  const std::string& ip = spec.hccl().chief_ip();
  ASSIGN_OR_RETURN(v1::Plan plan, Place(spec, cluster, earlier));
  ASSIGN_OR_RETURN(const std::vector<const NodeView*> candidates, Candidates(spec, cluster));
  std::vector<std::string> owners;
  for (const NodeView* view : candidates) {
    if (HasAddress(*view->node, ip)) owners.push_back(view->name());
  }
  if (owners.empty()) {
    std::vector<std::string> nodes;
    for (const v1::NodePlan& node : plan.nodes())
      nodes.push_back(absl::StrCat(node.name(), " is at ", node.address()));
    return absl::FailedPreconditionError(
        absl::StrCat("--chief-ip ", Quoted(ip), " is not an address of any node that the job may ",
                     "use, so no rank would be chief; ", JoinSome(nodes, ", ", 4)));
  }
  const bool only_loopback = std::ranges::all_of(plan.nodes(), IsLoopback, &v1::NodePlan::address);
  if (plan.nodes_size() > 1 && owners.size() > 1 && !only_loopback) {
    return absl::FailedPreconditionError(absl::StrCat(
        "--chief-ip ", ip, " does not lead to one node; it is an address of ", JoinSome(owners)));
  }
  const auto chief = std::ranges::find_first_of(plan.nodes(), owners, {}, &v1::NodePlan::name);
  if (chief != plan.nodes().end()) {
    spec.mutable_hccl()->set_chief_node(chief->name());
    return plan;
  }
  if (!spec.pins().empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("--chief-ip ", ip, " is that of ", owners[0], ", which gets no rank"));
  }
  spec.mutable_hccl()->set_chief_node(owners[0]);
  spec.clear_hosts();
  spec.add_hosts(owners[0]);
  for (int i = 0; i + 1 < plan.nodes_size(); ++i) spec.add_hosts(plan.nodes(i).name());
  return Place(spec, cluster, earlier);
}

}  // namespace

absl::StatusOr<v1::Plan> PlaceForHccl(v1::JobSpec& spec, absl::string_view rank_table,
                                      const std::vector<NodeView>& cluster,
                                      const v1::Plan& earlier) {
  if (spec.has_hccl()) RETURN_IF_ERROR(SettleMode(*spec.mutable_hccl()));
  if (!spec.hccl().rank_table().empty()) return PlaceByTable(spec, rank_table, cluster);
  return spec.hccl().chief_ip().empty() ? Place(spec, cluster, earlier)
                                        : PlaceWithChief(spec, cluster, earlier);
}

}  // namespace coord
