// Finds the nodes that a user's rank table means, and checks what it says about them.
#pragma once

#include <string>
#include <vector>

#include "common/ranktable/rank_table.h"
#include "coordinator/placement/card_choice.h"
#include "coordinator/placement/node_view.h"

namespace coord {

struct SeatedServer {
  const ranktable::Server* server = nullptr;
  const NodeView* view = nullptr;
};

// The servers of a valid table in rank order, each with its node, whose name it takes. The result
// is complete if this adds no error to `problems`.
std::vector<SeatedServer> MatchTable(ranktable::RankTable& table,
                                     const std::vector<const NodeView*>& candidates,
                                     ranktable::Problems& problems);

// Those of OwnCards that are Ascend's.
CardList AscendCards(const v1::Topology& topology);

// On any of its interfaces.
bool HasAddress(const v1::Node& node, const std::string& address);

}  // namespace coord
