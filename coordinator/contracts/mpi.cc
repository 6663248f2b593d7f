#include <algorithm>

#include "absl/strings/match.h"
#include "common/job/conventions.h"
#include "common/job/plan.h"
#include "common/text/host_names.h"
#include "coordinator/contracts/contract.h"

namespace coord {
namespace {

constexpr char kOpenMpiGuard[] = "OMPI_MCA_hook";

void AddWireup(TaskDraft& draft) {
  v1::Wireup& wireup = *draft.task.mutable_wireup() = draft.job_wide.wireup;
  wireup.set_node_index(draft.node_index);
}

bool CallerSets(const TaskDraft& draft, absl::string_view name, absl::string_view prefix = "") {
  return std::ranges::any_of(draft.task.program().variables(), [&](const v1::Variable& variable) {
    return variable.name() == name && absl::StartsWith(variable.value(), prefix);
  });
}

// The caller may itself be a rank. MPICH's guard is never inherited.
void LiftGuard(TaskDraft& draft) {
  if (CallerSets(draft, kOpenMpiGuard, kMpiGuardText)) draft.Unset(kOpenMpiGuard);
}

}  // namespace

v1::Wireup DescribeWireup(const v1::Job& job) {
  v1::Wireup wireup;
  wireup.set_mpi(UsesMpi(job.spec()));
  wireup.set_await_store(Uses(job.spec(), v1::FRAMEWORK_HOROVOD_GLOO));
  if (!wireup.mpi() && !wireup.await_store()) return wireup;
  std::vector<std::string> names;
  v1::Wireup::Block* block = nullptr;
  for (const v1::NodePlan& node : job.plan().nodes()) {
    names.push_back(node.name());
    const uint32_t ranks = node.ranks_size();
    if (block == nullptr || block->ranks_per_node() != ranks) block = wireup.add_layout();
    block->set_ranks_per_node(ranks);
    block->set_nodes(block->nodes() + 1);
  }
  wireup.set_hosts(FoldHostNames(names));
  return wireup;
}

void MpiContract(TaskDraft& draft) {
  AddWireup(draft);
  const v1::NodePlan& node = draft.node;
  LiftGuard(draft);
  // Otherwise Open MPI 4 ignores a PMIx server that is not mpirun's, or Slurm's.
  draft.Set("OMPI_MCA_schizo", "^orte,slurm");
  // It would also load, and then reject, the parts that make it a launcher or a singleton.
  draft.Suggest("OMPI_MCA_ess", "^env,hnp,singleton,slurm,tool");
  draft.Suggest("OMPI_MCA_errmgr", "^default_hnp,default_orted,default_tool");
  draft.Suggest("OMPI_MCA_state", "^hnp,novm,orted,tool");
  // MPICH 5 refuses to choose between the two protocols, and would want barriers among some ranks.
  draft.Suggest("MPIR_CVAR_PMI_VERSION", 1);
  draft.Set("MPIR_CVAR_PMI_DISABLE_GROUP", 1);
  // Open MPI refuses to be told both which interfaces to use and which to avoid.
  if (!CallerSets(draft, "OMPI_MCA_btl_tcp_if_exclude"))
    draft.Suggest("OMPI_MCA_btl_tcp_if_include", node.interface());
  // For MPICH's TCP transports. UCX has no such setting that would leave InfiniBand alone.
  draft.Suggest("FI_TCP_IFACE", node.interface());
  draft.Suggest("FI_SOCKETS_IFACE", node.interface());
  draft.Suggest("MPIR_CVAR_CH3_INTERFACE_HOSTNAME", node.address());

  // Each rank's hwloc would load libxml2 and X11 for nothing: it has an XML parser of its own.
  draft.Suggest("HWLOC_PLUGINS_BLACKLIST", "hwloc_gl,hwloc_xml_libxml");

  // MPI_Init needs only PMI_RANK and PMI_SIZE of these, but scripts read them all.
  draft.Set("OMPI_COMM_WORLD_SIZE", draft.plan.world_size());
  draft.Set("OMPI_COMM_WORLD_LOCAL_SIZE", node.ranks_size());
  draft.Set("PMI_SIZE", draft.plan.world_size());
  draft.Set("MPI_LOCALNRANKS", node.ranks_size());
  for (int local = 0; local < node.ranks_size(); ++local) {
    draft.SetFor(local, "OMPI_COMM_WORLD_RANK", node.ranks(local).rank());
    draft.SetFor(local, "OMPI_COMM_WORLD_LOCAL_RANK", local);
    draft.SetFor(local, "OMPI_COMM_WORLD_NODE_RANK", local);
    draft.SetFor(local, "PMI_RANK", node.ranks(local).rank());
    draft.SetFor(local, "MPI_LOCALRANKID", local);
  }
}

void MpiGuardContract(TaskDraft& draft) {
  if (draft.plan.world_size() == 1) return LiftGuard(draft);
  // Each family reads its variable early in MPI_Init, cannot make sense of a sentence, and fails
  // with that sentence in its message. No framework takes these for a sign of mpirun.
  draft.Set(kOpenMpiGuard, kMpiGuardText);
  draft.Set("PMI_PORT", kMpiGuardText);
  draft.Set("PMI_DEBUG", 1);  // Or recent versions of MPICH leave the sentence out.
}

void HorovodContract(TaskDraft& draft) {
  // An inherited "gloo" would have each rank look for a store, or run alone.
  draft.Set("HOROVOD_CONTROLLER", "mpi");
}

void HorovodGlooContract(TaskDraft& draft) {
  AddWireup(draft);
  const v1::NodePlan& node = draft.node;
  if (draft.node_index == 0) {
    draft.task.mutable_wireup()->set_store_address(node.address());
    draft.task.mutable_wireup()->set_store_port(draft.framework_port());
  }
  draft.Set("HOROVOD_CONTROLLER", "gloo");
  draft.Set("HOROVOD_CPU_OPERATIONS", "gloo");
  draft.Set("HOROVOD_GLOO_IFACE", node.interface());
  draft.Set("HOROVOD_GLOO_RENDEZVOUS_ADDR", draft.plan.nodes(0).address());
  draft.Set("HOROVOD_GLOO_RENDEZVOUS_PORT", draft.framework_port());
  draft.Set("HOROVOD_HOSTNAME", node.name());
  draft.Set("HOROVOD_SIZE", draft.plan.world_size());
  draft.Set("HOROVOD_LOCAL_SIZE", node.ranks_size());
  for (int local = 0; local < node.ranks_size(); ++local) {
    // Its place among the nodes that have this local rank.
    int cross_rank = 0;
    int cross_size = 0;
    int first_node = 0;
    for (const v1::Wireup::Block& block : draft.job_wide.wireup.layout()) {
      const int nodes = static_cast<int>(block.nodes());
      if (static_cast<int>(block.ranks_per_node()) > local) {
        cross_rank += std::clamp(draft.node_index - first_node, 0, nodes);
        cross_size += nodes;
      }
      first_node += nodes;
    }
    draft.SetFor(local, "HOROVOD_RANK", node.ranks(local).rank());
    draft.SetFor(local, "HOROVOD_LOCAL_RANK", local);
    draft.SetFor(local, "HOROVOD_CROSS_RANK", cross_rank);
    draft.SetFor(local, "HOROVOD_CROSS_SIZE", cross_size);
  }
}

}  // namespace coord
