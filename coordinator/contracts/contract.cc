#include "coordinator/contracts/contract.h"

#include "common/net/address.h"

namespace coord {

void TaskDraft::Set(absl::string_view name, const absl::AlphaNum& value) {
  AddVariable(*task.mutable_program()->mutable_variables(), v1::ORIGIN_GENERATED, name, value);
}

void TaskDraft::Suggest(absl::string_view name, const absl::AlphaNum& value) {
  AddVariable(*task.mutable_program()->mutable_variables(), v1::ORIGIN_DEFAULT, name, value);
}

void TaskDraft::Unset(absl::string_view name) {
  AddVariable(*task.mutable_program()->mutable_variables(), v1::ORIGIN_GENERATED, name, "")
      .set_unset(true);
}

void TaskDraft::SetFor(int local_rank, absl::string_view name, const absl::AlphaNum& value) {
  AddVariable(*task.mutable_ranks(local_rank)->mutable_variables(), v1::ORIGIN_GENERATED, name,
              value);
}

std::string TaskDraft::PathOf(absl::string_view file) const {
  return absl::StrCat(task.scratch_directory(), "/", file);
}

std::string TaskDraft::FrameworkAddress() const {
  return HostPort{plan.nodes(0).address(), static_cast<uint16_t>(framework_port())}.ToString();
}

}  // namespace coord
