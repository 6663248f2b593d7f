#pragma once

#include <vector>

#include "coordinator/checks/check_run.h"

namespace coord {

// The test ran, and failed.
inline bool ShowsFault(v1::TestOutcome outcome) {
  return outcome > v1::TEST_OUTCOME_PASSED && outcome < v1::TEST_OUTCOME_NOT_SET_UP;
}

// The planner's hosts are `subjects`.
google::protobuf::RepeatedPtrField<v1::HostCards> PlacesOf(const diagnosis::Group& units,
                                                           const diagnosis::Layout& layout,
                                                           const std::vector<Subject>& subjects);

// Puts the conclusions of a planner that is done into words, and quarantines what they prove
// faulty. `tests` are the planner's.
void WriteReport(const Services& services, const CheckOrder& order,
                 const std::vector<Subject>& subjects, const diagnosis::Planner& planner,
                 const std::vector<v1::CheckTest>& tests, v1::CheckReport& report);

}  // namespace coord
