#pragma once

#include <string>
#include <vector>

#include "common/status/status.h"
#include "coordinator/diagnosis/layout.h"
#include "coordinator/placement/node_view.h"

namespace coord {

// What a check is to test on one host.
struct Subject {
  v1::HostCards Place() const;

  std::string name;
  v1::ProbeBackend backend = v1::PROBE_BACKEND_GLOO;
  std::vector<v1::CardIdentity> cards;  // Empty: the host's CPUs and network.
  diagnosis::Host shape;
  bool is_whole = false;  // These are all its cards, or none.
};

struct SurveyRules {
  bool may_retest = false;       // What the spec names is tested even if it is excluded.
  bool waits_for_cards = false;  // They are a job's, whose last processes may linger.
};

// Chooses from what `spec` names. Adds to `report` what is left alone, and passive health's word.
absl::StatusOr<std::vector<Subject>> Survey(const v1::JobSpec& spec,
                                            const std::vector<NodeView>& cluster,
                                            const SurveyRules& rules, v1::CheckReport& report);

}  // namespace coord
