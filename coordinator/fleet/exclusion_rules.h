// What a node's health and the ledger together mean for it. Nothing here is stored.
#pragma once

#include <vector>

#include "coordinator/fleet/exclusion_ledger.h"
#include "coordinator/fleet/fleet.h"

namespace coord {

// Of `card`, or without one, of the node itself.
bool IsFaultOf(const v1::HealthProblem& problem, const v1::Card* card);

// One for each card that has none yet, and a lasting fault that no release forgives.
std::vector<v1::Exclusion> QuarantinesDue(const ExclusionLedger& ledger,
                                          const Fleet::Member& member);

// Sets the `excluded` fields of `member` and its cards, and turns forgiven events into notices.
void MarkExcluded(const ExclusionLedger& ledger, Fleet::Member& member);

}  // namespace coord
