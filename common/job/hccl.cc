#include "common/job/hccl.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/types/span.h"
#include "common/text/display.h"

namespace coord {
namespace {

using Environment = std::vector<const v1::Variable*>;

constexpr uint32_t kShortestConnectTimeout = 120;
constexpr uint32_t kLongestConnectTimeout = 7200;

const v1::Variable* Find(const Environment& environment, absl::string_view name) {
  const auto found = std::ranges::find(environment, name, &v1::Variable::name);
  return found == environment.end() || (*found)->decided_on_node() ? nullptr : *found;
}

absl::Status CheckConnectTimeout(const v1::Variable& timeout) {
  uint32_t seconds = 0;
  if (std::ranges::all_of(timeout.value(), absl::ascii_isdigit) &&
      absl::SimpleAtoi(timeout.value(), &seconds) && seconds >= kShortestConnectTimeout &&
      seconds <= kLongestConnectTimeout) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      timeout.origin() == v1::ORIGIN_INHERITED ? "the inherited " : "", timeout.name(),
      timeout.secret() ? " is out of range" : " is " + Quoted(timeout.value()),
      "; HCCL takes whole seconds from ", kShortestConnectTimeout, " to ", kLongestConnectTimeout));
}

// `own` are the variables that `mode` generates. Only asking by name brings back the `others`.
absl::Status CheckMode(const Environment& environment, absl::string_view mode,
                       absl::Span<const char* const> own, absl::Span<const char* const> others) {
  const bool in_mode = std::ranges::any_of(own, [&](const char* name) {
    const v1::Variable* variable = Find(environment, name);
    return variable != nullptr && variable->origin() == v1::ORIGIN_GENERATED;
  });
  for (const char* name : others) {
    if (!in_mode || Find(environment, name) == nullptr) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is set, which HCCL does not take with the variables of --hccl ", mode,
                     "; leave it out, or choose another --hccl"));
  }
  return absl::OkStatus();
}

// Lines copied from a run.sh, which would leave a rank at odds with its table or its chief.
absl::Status CheckOverrides(const Environment& environment) {
  const v1::Variable* marker = Find(environment, "DEVICE_INDEX");  // Both modes set it.
  if (marker == nullptr || marker->origin() != v1::ORIGIN_GENERATED) return absl::OkStatus();
  for (const auto& [name, flag] : {std::pair("RANK_TABLE_FILE", "--rank-table"),
                                   {"CM_CHIEF_IP", "--chief-ip"},
                                   {"CM_CHIEF_PORT", "--chief-port"},
                                   {"ASCEND_RT_VISIBLE_DEVICES", "--cards"}}) {
    const auto found = std::ranges::find(environment, name, &v1::Variable::name);
    if (found == environment.end() || (*found)->origin() != v1::ORIGIN_EXPLICIT) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is set by name, where it cannot be checked against the plan; use ",
                     flag, ", or --hccl none"));
  }
  return absl::OkStatus();
}

absl::Status CheckBasePort(const v1::Variable& variable) {
  constexpr uint32_t kLowest = 1024;
  uint32_t port = 0;
  if (absl::SimpleAtoi(variable.value(), &port) && port >= kLowest && port <= kHighestHcclPort)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(variable.name(), " must be from ", kLowest, " to ", kHighestHcclPort));
}

}  // namespace

absl::Status CheckHcclVariables(const Environment& environment) {
  const v1::Variable* base_port = Find(environment, "HCCL_IF_BASE_PORT");
  if (base_port != nullptr && base_port->origin() != v1::ORIGIN_GENERATED)
    RETURN_IF_ERROR(CheckBasePort(*base_port));
  if (const v1::Variable* timeout = Find(environment, "HCCL_CONNECT_TIMEOUT"))
    RETURN_IF_ERROR(CheckConnectTimeout(*timeout));
  RETURN_IF_ERROR(CheckMode(environment, "chief", kChiefVariables, kRankTableVariables));
  RETURN_IF_ERROR(CheckMode(environment, "ranktable", kRankTableVariables, kChiefVariables));
  return CheckOverrides(environment);
}

}  // namespace coord
