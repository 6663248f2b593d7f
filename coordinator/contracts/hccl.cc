#include "coordinator/contracts/hccl.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "common/job/hccl.h"
#include "common/job/plan.h"
#include "common/net/address.h"
#include "common/ranktable/build.h"
#include "common/ranktable/packing.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr char kTableFile[] = "rank_table.json";
constexpr int kConnectTimeoutSeconds =
    600;  // HCCL's own 120 is less than many models take to load.
constexpr uint32_t kMostChiefWorkers = 32768;

// Above Linux's ephemeral ports, and clear of a job that uses HCCL's default of 60000.
constexpr uint32_t kFirstBasePort = 61000;
constexpr uint32_t kPortsOfHccl = 32;
constexpr uint32_t kPortsPerJob = 40;
constexpr uint32_t kBlocksByCard = 64;

// A job that holds the same card on every node takes that card's block, which even a launch that
// this coordinator knows nothing of will then leave alone.
uint32_t BasePort(const v1::Plan& plan) {
  for (const v1::Card& card : plan.nodes(0).cards()) {
    const auto holds_it = [&card](const v1::NodePlan& node) {
      return std::ranges::count(node.cards(), card.index(), &v1::Card::index) > 0;
    };
    if (card.index() < kBlocksByCard && std::ranges::all_of(plan.nodes(), holds_it))
      return kFirstBasePort + card.index() * kPortsPerJob;
  }
  return kFirstBasePort + (kBlocksByCard + plan.slot()) * kPortsPerJob;
}

bool OnAscendCards(const v1::Plan& plan) {
  return !plan.nodes(0).cards().empty() && plan.nodes(0).vendor() == v1::VENDOR_ASCEND;
}

// A table or a chief knows of one process for each card. Ray starts such processes itself.
bool HasRankPerCard(const v1::Job& job) {
  const v1::NodePlan& node = job.plan().nodes(0);
  return node.cards_size() == node.ranks_size() && !job.spec().all_cards_per_rank() &&
         !Uses(job.spec(), v1::FRAMEWORK_RAY);
}

// UNSPECIFIED: the program joins its cards by itself, and needs only the network's settings.
v1::HcclMode ModeOf(const v1::Job& job) {
  const v1::HcclMode asked = job.spec().hccl().mode();
  if (asked != v1::HCCL_MODE_UNSPECIFIED) return asked;
  if (!OnAscendCards(job.plan())) return v1::HCCL_MODE_NONE;
  return HasRankPerCard(job) ? v1::HCCL_MODE_RANKTABLE : v1::HCCL_MODE_UNSPECIFIED;
}

// A node's address as HCCL knows it. The chief is the worker whose address is the chief's.
const std::string& WorkerAddress(const v1::HcclSpec& hccl, const v1::NodePlan& node) {
  return node.name() == hccl.chief_node() ? hccl.chief_ip() : node.address();
}

std::vector<ranktable::Host> HostsOf(const v1::Plan& plan) {
  std::vector<ranktable::Host> hosts;
  hosts.reserve(plan.nodes_size());
  for (const v1::NodePlan& node : plan.nodes()) {
    hosts.push_back(
        {node.name(), node.address(), {node.cards().pointer_begin(), node.cards().pointer_end()}});
  }
  return hosts;
}

ranktable::Setting SettingOf(const v1::Plan& plan,
                             const std::vector<const v1::Variable*>& environment) {
  return {.family = plan.nodes(0).cards(0).ascend().family(),
          .roce_within_server = std::ranges::any_of(environment, [](const v1::Variable* variable) {
            return variable->name() == "HCCL_INTRA_ROCE_ENABLE" && variable->value() == "1";
          })};
}

absl::Status CheckShape(const v1::Job& job) {
  const v1::HcclMode mode = job.spec().hccl().mode();
  if (mode != v1::HCCL_MODE_RANKTABLE && mode != v1::HCCL_MODE_CHIEF) return absl::OkStatus();
  const char* flag = mode == v1::HCCL_MODE_CHIEF ? "--hccl chief" : "--hccl ranktable";
  if (!OnAscendCards(job.plan())) {
    return absl::FailedPreconditionError(absl::StrCat(
        flag, " needs Ascend cards, and the job has none on ", job.plan().nodes(0).name()));
  }
  if (HasRankPerCard(job)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      flag, " needs one rank for each card, which --cards-per-rank and Ray do not give"));
}

// Only a user's table can deal a node's cards out of order.
absl::Status CheckCardOrder(const v1::Job& job) {
  const bool picks_by_place = UsesMpi(job.spec()) || Uses(job.spec(), v1::FRAMEWORK_HOROVOD_GLOO) ||
                              Uses(job.spec(), v1::FRAMEWORK_JAX);
  for (const v1::NodePlan& node : job.plan().nodes()) {
    const auto early = std::ranges::is_sorted_until(
        node.ranks(), {}, [](const v1::RankPlan& rank) { return rank.cards(0); });
    if (!picks_by_place || early == node.ranks().end()) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "the rank table gives card ", early->cards(0), " of ", node.name(), " to rank ",
        early->rank(),
        ", but under this framework a node's ranks take its cards in order; renumber the table"));
  }
  return absl::OkStatus();
}

absl::Status CheckChief(const v1::Job& job, v1::AscendFamily family) {
  const v1::Plan& plan = job.plan();
  if (family != v1::ASCEND_FAMILY_910A && family != v1::ASCEND_FAMILY_910B &&
      family != v1::ASCEND_FAMILY_UNKNOWN) {
    return absl::FailedPreconditionError(absl::StrCat(
        "HCCL has chief mode on 910A and 910B cards only, and those of ", plan.nodes(0).name(),
        " are ", absl::StripPrefix(v1::AscendFamily_Name(family), "ASCEND_FAMILY_"),
        "; use --hccl ranktable"));
  }
  if (plan.world_size() > kMostChiefWorkers) {
    return absl::FailedPreconditionError(absl::StrCat(
        "HCCL's chief takes at most ", kMostChiefWorkers, " ranks; use --hccl ranktable"));
  }
  absl::flat_hash_map<absl::string_view, absl::string_view> names;
  for (const v1::NodePlan& node : plan.nodes()) {
    const std::string& address = WorkerAddress(job.spec().hccl(), node);
    const auto [first, is_new] = names.try_emplace(address, node.name());
    // Nodes that share loopback are agents on one machine, on which a job is being tried out.
    if (is_new || IsLoopback(address)) continue;
    return absl::FailedPreconditionError(
        absl::StrCat(first->second, " and ", node.name(), " both have the address ", address,
                     ", by which HCCL's chief tells hosts apart; choose another --interface"));
  }
  return absl::OkStatus();
}

void AddTableFile(absl::string_view text, JobWide& job_wide) {
  v1::Task::File& file = *job_wide.files.Add();
  file.set_name(kTableFile);
  file.set_packed_rank_table(ranktable::Pack(text));
}

// Placement has already made the plan agree with the table.
absl::Status AddOwnTable(const v1::Job& job, absl::string_view text,
                         const ranktable::Setting& setting, JobWide& job_wide) {
  ranktable::Problems problems;
  const ranktable::RankTable table = ranktable::Read(text, problems);
  ranktable::CheckRules(table, setting, problems);
  ranktable::CheckCards(HostsOf(job.plan()), problems);
  RETURN_IF_ERROR(
      problems.ToStatus("HCCL would not take this rank table", job.spec().hccl().rank_table()));
  for (const ranktable::Server* server : ranktable::InRankOrder(table)) {
    for (const ranktable::Device& device : server->devices) {
      if (!device.pod_name.empty()) job_wide.hccl_pod_names.push_back(device.pod_name);
    }
  }
  // HCCL would skip the mark, but the frameworks that read the table in Python would not.
  AddTableFile(absl::StripPrefix(text, kByteOrderMark), job_wide);
  return absl::OkStatus();
}

void SetTableVariables(TaskDraft& draft) {
  for (const char* name : kChiefVariables) draft.Unset(name);
  draft.Set("RANK_TABLE_FILE", draft.PathOf(kTableFile));
  draft.Set("RANK_SIZE", draft.plan.world_size());
  const std::vector<std::string>& pod_names = draft.job_wide.hccl_pod_names;
  for (int local = 0; local < draft.node.ranks_size(); ++local) {
    const uint32_t rank = draft.node.ranks(local).rank();
    draft.SetFor(local, "RANK_ID", pod_names.empty() ? absl::StrCat(rank) : pod_names[rank]);
  }
}

void SetChiefVariables(TaskDraft& draft) {
  const v1::HcclSpec& hccl = draft.job.spec().hccl();
  const v1::NodePlan& chief = draft.plan.nodes(draft.job_wide.hccl_chief_index);
  uint32_t port = hccl.chief_port();
  if (port == 0) port = chief.ports(draft.job_wide.hccl_chief_index == 0 ? kFirstNodePorts : 0);
  // A host's ephemeral ports may be set to reach higher than HCCL goes.
  if (port > kHighestHcclPort) port = draft.job_wide.hccl_base_port + kPortsOfHccl;
  for (const char* name : kRankTableVariables) draft.Unset(name);
  draft.Set("CM_CHIEF_IP", WorkerAddress(hccl, chief));
  draft.Set("CM_CHIEF_PORT", port);
  draft.Set("CM_CHIEF_DEVICE", 0);  // HCCL compares this with the id that a rank selected.
  draft.Set("CM_WORKER_IP", WorkerAddress(hccl, draft.node));
  draft.Set("CM_WORKER_SIZE", draft.plan.world_size());
}

void SetDeviceVariables(TaskDraft& draft) {
  const v1::NodePlan& node = draft.node;
  draft.Set("JOB_ID", draft.job.id());
  for (int local = 0; local < node.ranks_size(); ++local) {
    const v1::RankPlan& rank = node.ranks(local);
    const auto device =
        std::ranges::find(node.cards(), rank.cards(0), &v1::Card::index) - node.cards().begin();
    draft.SetFor(local, "DEVICE_ID", device);
    draft.SetFor(local, "DEVICE_INDEX", rank.rank());
    if (device == local) continue;
    // A user's table has dealt the cards out of order, and scripts select their device by these.
    draft.SetFor(local, "ASCEND_DEVICE_ID", device);
    draft.SetFor(local, "LOCAL_RANK", device);
  }
}

bool IsChief(const v1::Job& job, int node_index) {
  const std::string& chief = job.spec().hccl().chief_node();
  return chief.empty() ? node_index == 0 : job.plan().nodes(node_index).name() == chief;
}

int ChiefIndex(const v1::Job& job) {
  int index = 0;
  while (!IsChief(job, index)) ++index;
  return index;
}

}  // namespace

size_t HcclPortsNeeded(const v1::Job& job, int node_index) {
  const v1::HcclSpec& hccl = job.spec().hccl();
  return hccl.mode() == v1::HCCL_MODE_CHIEF && hccl.chief_port() == 0 && IsChief(job, node_index)
             ? 1
             : 0;
}

absl::Status PrepareHccl(const v1::Job& job, const v1::LaunchRequest& request, JobWide& job_wide,
                         const std::function<absl::StatusOr<v1::Task>()>& preview) {
  const v1::Plan& plan = job.plan();
  RETURN_IF_ERROR(CheckShape(job));
  if (!OnAscendCards(plan)) return absl::OkStatus();
  job_wide.hccl_chief_index = ChiefIndex(job);
  job_wide.hccl_base_port = BasePort(plan);
  RETURN_IF_ERROR(CheckCardOrder(job));
  ASSIGN_OR_RETURN(const v1::Task task, preview());
  const std::vector<const v1::Variable*> environment =
      ResolveEnvironment({&task.program().variables(), &task.ranks(0).variables()});
  RETURN_IF_ERROR(CheckHcclVariables(environment));
  const v1::HcclMode mode = ModeOf(job);
  if (mode == v1::HCCL_MODE_NONE) return absl::OkStatus();
  if (job_wide.hccl_base_port + kPortsPerJob > kHighestHcclPort) {
    return absl::ResourceExhaustedError(
        "other jobs on these nodes hold all the blocks of HCCL ports");
  }
  if (mode == v1::HCCL_MODE_UNSPECIFIED) return absl::OkStatus();

  const ranktable::Setting setting = SettingOf(plan, environment);
  if (!job.spec().hccl().rank_table().empty())
    return AddOwnTable(job, request.rank_table(), setting, job_wide);
  if (mode == v1::HCCL_MODE_CHIEF) RETURN_IF_ERROR(CheckChief(job, setting.family));
  // A chief collects the same table, under the same rules.
  ranktable::Problems problems;
  const ranktable::RankTable table = ranktable::Build(HostsOf(plan), setting, problems);
  if (const absl::Status status = problems.ToStatus("HCCL could not join these cards");
      !status.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat(status.message(), "\nFor ranks that do not use HCCL, add --hccl none."));
  }
  if (mode == v1::HCCL_MODE_RANKTABLE) AddTableFile(ranktable::Format(table), job_wide);
  return absl::OkStatus();
}

void HcclContract(TaskDraft& draft) {
  const v1::HcclMode mode = ModeOf(draft.job);
  if (mode == v1::HCCL_MODE_NONE) return;
  // This outranks the interface's name, so it would void the user's choice of one.
  const bool names_interface =
      std::ranges::any_of(draft.task.program().variables(), [](const v1::Variable& variable) {
        return variable.name() == "HCCL_SOCKET_IFNAME" &&
               variable.origin() == v1::ORIGIN_EXPLICIT && !variable.unset();
      });
  names_interface ? draft.Unset("HCCL_IF_IP") : draft.Set("HCCL_IF_IP", draft.node.address());
  draft.Set("HCCL_SOCKET_IFNAME", "=" + draft.node.interface());  // Without "=", it is a prefix.
  draft.Set("HCCL_IF_BASE_PORT", draft.job_wide.hccl_base_port);
  draft.Suggest("HCCL_CONNECT_TIMEOUT", kConnectTimeoutSeconds);
  if (mode == v1::HCCL_MODE_UNSPECIFIED) return;
  SetDeviceVariables(draft);
  if (mode == v1::HCCL_MODE_CHIEF) {
    SetChiefVariables(draft);
  } else {
    SetTableVariables(draft);
  }
}

}  // namespace coord
