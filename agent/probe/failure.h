// Errors that say which outcome they amount to.
#pragma once

#include "absl/strings/cord.h"
#include "common/status/status.h"
#include "coord/v1/probe.pb.h"

namespace coord::probe {

inline constexpr char kOutcomePayload[] = "coord.v1.ProbeOutcome";

template <typename... Parts>
absl::Status Failure(v1::ProbeOutcome outcome, const Parts&... parts) {
  absl::Status status = absl::UnknownError(absl::StrCat(parts...));
  status.SetPayload(kOutcomePayload, absl::Cord(v1::ProbeOutcome_Name(outcome)));
  return status;
}

// An error that does not say is one of the set-up, so that no hardware is blamed for it.
inline v1::ProbeOutcome OutcomeOf(const absl::Status& status) {
  if (status.ok()) return v1::PROBE_OUTCOME_PASSED;
  v1::ProbeOutcome outcome = v1::PROBE_OUTCOME_SETUP_ERROR;
  if (const auto name = status.GetPayload(kOutcomePayload))
    (void)v1::ProbeOutcome_Parse(std::string(*name), &outcome);
  return outcome;
}

}  // namespace coord::probe
