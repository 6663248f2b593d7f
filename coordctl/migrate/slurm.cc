#include "coordctl/migrate/slurm.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text/display.h"
#include "common/text/host_list.h"

namespace coord::cli {
namespace {

constexpr char kNodeList[] = "SLURM_JOB_NODELIST";
constexpr char kTasksPerNode[] = "SLURM_TASKS_PER_NODE";

std::string ValueOf(const EnvironmentMap& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

}  // namespace

bool InSlurmAllocation(const EnvironmentMap& environment) {
  return !ValueOf(environment, "SLURM_JOB_ID").empty() && !ValueOf(environment, kNodeList).empty();
}

absl::StatusOr<std::vector<std::string>> SlurmHosts(const EnvironmentMap& environment) {
  absl::StatusOr<std::vector<std::string>> hosts = ParseHostList(ValueOf(environment, kNodeList));
  RETURN_IF_ERROR(WithContext(hosts.status(), kNodeList));
  return hosts;
}

absl::StatusOr<std::string> SlurmSlots(const EnvironmentMap& environment) {
  ASSIGN_OR_RETURN(std::vector<std::string> hosts, SlurmHosts(environment));
  const std::string tasks = ValueOf(environment, kTasksPerNode);
  absl::Status mismatch = absl::InvalidArgumentError(
      absl::StrCat(kTasksPerNode, "=", Quoted(tasks), " does not describe the allocation's ",
                   Count(hosts.size(), "node"), "; give -N for the ranks on each"));
  size_t next = 0;
  // "4(x3),2" is three nodes of four tasks, and one of two.
  for (const absl::string_view run : absl::StrSplit(tasks, ',')) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(absl::StripSuffix(run, ")"), absl::MaxSplits("(x", 1));
    uint32_t count = 0;
    uint32_t nodes = 1;
    if (!absl::SimpleAtoi(parts.first, &count) ||
        (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &nodes)) ||
        nodes > hosts.size() - next) {
      return mismatch;
    }
    for (; nodes > 0; --nodes) absl::StrAppend(&hosts[next++], ":", count);
  }
  if (next < hosts.size()) return mismatch;
  return absl::StrJoin(hosts, ",");
}

absl::Status CheckOnlySlurmTask(const EnvironmentMap& environment) {
  uint32_t tasks = 0;
  if (!absl::SimpleAtoi(ValueOf(environment, "SLURM_STEP_NUM_TASKS"), &tasks) || tasks < 2)
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "srun has started ", tasks,
      " copies of this command, and each would start the whole job; leave out srun, or add --local "
      "if each is meant to run a job of its own"));
}

}  // namespace coord::cli
