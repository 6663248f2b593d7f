// The coordinator's part in setup scripts and environment rules, which nodes work out.
#pragma once

#include "common/status/status.h"
#include "coordinator/contracts/contract.h"

namespace coord {

// Tells a task what its rules may ask about the plan.
void NodeRulesContract(TaskDraft& draft);

// For a dry run: gives each rank the rules' results, as far as they are known.
absl::Status PreviewRules(v1::Task& task);

}  // namespace coord
