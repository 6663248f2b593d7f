#include "coordinator/fleet/exclusion_rules.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/health/problem.h"
#include "coordinator/store/store.h"

namespace coord {
namespace {

bool Forgives(const v1::Exclusion& release, const v1::HealthProblem& fault, int64_t offset_ns) {
  if (release.kind() != v1::EXCLUSION_KIND_RELEASE) return false;
  if (std::max(fault.first_seen_ns(), fault.last_seen_ns()) + offset_ns <= release.since_ns())
    return true;
  // An agent that restarts reads the same lines of the log again, and may date them otherwise.
  return !Holds(fault) && std::ranges::any_of(release.faults(), [&](const auto& known) {
    return known.code() == fault.code() && known.count() >= fault.count() &&
           !known.evidence().empty() && !fault.evidence().empty() &&
           *known.evidence().rbegin() == *fault.evidence().rbegin();
  });
}

// Why `card`, or else the node itself, is kept out. Turns its forgiven events into notices.
std::string Judge(const ExclusionLedger& ledger, Fleet::Member& member, const v1::Card* card) {
  const std::vector<const v1::Exclusion*> known = ledger.Find(member.name(), card);
  std::vector<std::string> reasons;
  for (const v1::Exclusion* one : known) {
    if (one->kind() == v1::EXCLUSION_KIND_RELEASE) continue;
    reasons.push_back(absl::StrCat(one->kind() == v1::EXCLUSION_KIND_DRAIN
                                       ? "drained by " + one->actor()
                                       : std::string("quarantined"),
                                   one->reason().empty() ? "" : ": ", one->reason()));
  }
  for (v1::HealthProblem& fault : *member.topology.mutable_health()) {
    if (!IsFaultOf(fault, card)) continue;
    const auto release = std::ranges::find_if(known, [&](const v1::Exclusion* one) {
      return Forgives(*one, fault, member.clock_offset_ns());
    });
    if (release != known.end() && !Holds(fault)) {
      fault.set_severity(v1::SEVERITY_NOTICE);
      fault.set_advice(absl::StrCat("none: ", (*release)->actor(), " has undrained it since"));
    } else if (reasons.empty() && (card == nullptr || card->unusable().empty())) {
      reasons.push_back("kept out while its fault lasts: " + fault.summary());
    }
  }
  return absl::StrJoin(reasons, "; ");
}

}  // namespace

bool IsFaultOf(const v1::HealthProblem& problem, const v1::Card* card) {
  if (!IsFault(problem)) return false;
  if (card == nullptr) return !problem.has_card();
  return problem.has_card() && problem.card().index() == card->index();
}

std::vector<v1::Exclusion> QuarantinesDue(const ExclusionLedger& ledger,
                                          const Fleet::Member& member) {
  std::vector<v1::Exclusion> due;
  for (const v1::Card& card : member.topology.cards()) {
    // Without a name, the quarantine would fall on the card that replaces it.
    if (member.topology.health().empty() || IsNameless(card)) continue;
    const std::vector<const v1::Exclusion*> known = ledger.Find(member.name(), &card);
    if (std::ranges::count(known, v1::EXCLUSION_KIND_QUARANTINE, &v1::Exclusion::kind) > 0)
      continue;
    bool first = true;
    for (const v1::HealthProblem& fault : member.topology.health()) {
      const auto forgives = [&](const v1::Exclusion* one) {
        return Forgives(*one, fault, member.clock_offset_ns());
      };
      if (!IsFaultOf(fault, &card) || MayPass(fault) || std::ranges::any_of(known, forgives))
        continue;
      if (std::exchange(first, false))
        due.push_back(MakeExclusion(v1::EXCLUSION_KIND_QUARANTINE, kSystem, member.name(), &card,
                                    fault.summary()));
      *due.back().add_faults() = fault;
    }
  }
  return due;
}

void MarkExcluded(const ExclusionLedger& ledger, Fleet::Member& member) {
  member.topology.set_excluded(Judge(ledger, member, nullptr));
  member.node.set_excluded(member.topology.excluded());
  uint32_t cards = 0;
  for (v1::Card& card : *member.topology.mutable_cards()) {
    // Even an empty string would be allocated, for each placement to read.
    if (std::string why = Judge(ledger, member, &card); why != card.excluded())
      card.set_excluded(std::move(why));
    if (!card.excluded().empty() && !card.withheld()) ++cards;
  }
  member.node.set_excluded_cards(cards);
}

}  // namespace coord
