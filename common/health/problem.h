// What agents and the coordinator agree on about a HealthProblem.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "coord/v1/hardware.pb.h"

namespace coord {

using HealthProblems = std::vector<v1::HealthProblem>;

// The driver hangs, crashes or fails when it is asked about a card.
inline constexpr char kDriverFault[] = "driver";

// Whether a fault often goes by itself, or is as likely to be another card's or the host's. Such a
// one keeps jobs off while it lasts, and leaves no quarantine.
inline bool MayPass(const v1::HealthProblem& problem) {
  for (const char* code : {kDriverFault, "recovery-action", "xid-154", "ascend-alarm",
                           "ascend-reset", "roce-link-down", "roce-unreachable"}) {
    if (problem.code() == code) return true;
  }
  return false;
}

inline v1::HealthProblem MakeProblem(const std::string& code, v1::Severity severity,
                                     const std::string& summary, const std::string& advice,
                                     const std::string& evidence = "") {
  v1::HealthProblem problem;
  problem.set_code(code);
  problem.set_severity(severity);
  problem.set_summary(summary);
  problem.set_advice(advice);
  if (!evidence.empty()) problem.add_evidence(evidence);
  problem.set_count(1);
  return problem;
}

inline v1::HealthProblem LostCard(const std::string& evidence) {
  return MakeProblem(
      "lost", v1::SEVERITY_FAULT, "the card is lost",
      "reboot the host; if this comes back, check the card's seat, power and cooling", evidence);
}

inline v1::HealthProblem SilentCard(const std::string& evidence) {
  return MakeProblem(kDriverFault, v1::SEVERITY_FAULT, "the driver does not answer for the card",
                     "if it does not come back by itself, reset the card or reboot the host",
                     evidence);
}

inline bool IsFault(const v1::HealthProblem& problem) {
  return problem.severity() == v1::SEVERITY_FAULT;
}

// A condition that holds right now, as opposed to an event or to one that has ended. It has no
// last_seen_ns, which would change with every sample.
inline bool Holds(const v1::HealthProblem& problem) { return problem.last_seen_ns() == 0; }

template <typename Problems>
void SortWorstFirst(Problems& problems) {
  std::stable_sort(problems.begin(), problems.end(), [](const auto& a, const auto& b) {
    return std::pair(b.severity(), a.card().index()) < std::pair(a.severity(), b.card().index());
  });
}

inline v1::CardIdentity IdentityOf(const std::string& node, const v1::Card& card) {
  v1::CardIdentity identity;
  identity.set_node(node);
  identity.set_index(card.index());
  identity.set_bus_id(card.bus_id());
  identity.set_serial(card.serial());
  identity.set_uuid(card.uuid());
  return identity;
}

}  // namespace coord
