#pragma once

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "coord/v1/job.pb.h"

namespace coord {

// What tests of a job's hardware came to.
struct Inspection {
  // What was found wrong, in words. For a link, one of its ends is among the suspects.
  std::vector<std::string> findings;
  std::vector<v1::CardIdentity> suspect_cards;
  std::vector<std::string> suspect_nodes;
  // Not empty: why the tests neither clear the hardware nor convict a part of it.
  std::string doubt;
};

// One of a job's nodes, as it is now.
struct NodeHealth {
  bool lost = false;
  const v1::Topology* topology = nullptr;  // Null: it has been removed.
};

// Joins the cause of a failed attempt with the health of its nodes, which are in the plan's order,
// and with an `inspection` if there was one. The program is blamed only on evidence.
void AssignBlame(v1::Job& job, absl::Span<const NodeHealth> nodes, const Inspection* inspection);

}  // namespace coord
