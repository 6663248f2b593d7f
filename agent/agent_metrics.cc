#include "agent/agent_metrics.h"

#include "common/text/enum_label.h"

namespace coord::agent {

void AddAgentMetrics(Metrics& metrics, const Agent& agent) {
  metrics.Family("coord_agent_tasks", "Jobs that have processes on this node.")
      .Add(agent.running_tasks());
  const v1::Topology topology = agent.Topology().value_or(v1::Topology());
  metrics.Family("coord_agent_card_info", "1 for each card.");
  for (const v1::Card& card : topology.cards()) {
    metrics.Add(1, {{"card", absl::StrCat(card.index())},
                    {"vendor", EnumLabel(v1::Vendor_Name(card.vendor()), "VENDOR_")},
                    {"model", card.model()},
                    {"bus_id", card.bus_id()},
                    {"uuid", card.uuid()}});
  }
  metrics.Family("coord_agent_card_usable", "Whether a card's driver offers it to jobs.");
  for (const v1::Card& card : topology.cards()) {
    if (card.withheld()) continue;
    metrics.Add(card.unusable().empty(), {{"card", absl::StrCat(card.index())}});
  }
}

}  // namespace coord::agent
