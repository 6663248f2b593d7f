#include "coordinator/contracts/task_builder.h"

#include "common/job/directories.h"
#include "common/job/plan.h"
#include "common/text/display.h"
#include "common/text/index_list.h"
#include "common/time/time.h"
#include "coordinator/contracts/hccl.h"
#include "coordinator/contracts/node_rules.h"

namespace coord {
namespace {

// The kernel starts no program that has a longer variable.
constexpr size_t kLongestVariable = 128 * 1024 - 100;

// With no variables but the caller's.
void AddProcesses(const v1::Job& job, const v1::LaunchRequest& request, int node_index,
                  v1::Task& task) {
  const v1::NodePlan& node = job.plan().nodes(node_index);
  task.set_run_id(job.run_id());
  if (job.tether().empty()) task.set_user(job.user());
  task.set_as_agent(job.user().empty());
  task.set_quiet_after_ns(absl::ToInt64Nanoseconds(FromProto(job.spec().stall_timeout())));
  *task.mutable_program() = request.program();
  task.mutable_program()->clear_on_failure();
  task.set_has_upload(!request.upload().empty());
  task.set_grace_ns(absl::ToInt64Nanoseconds(FromProto(job.spec().grace())));
  task.set_scratch_directory(ScratchDirectory(node.work_directory(), job.run_id(), node_index));
  *task.mutable_ports() = node.ports();
  for (const v1::Card& card : node.cards()) task.add_cards(card.index());
  for (const v1::RankPlan* planned : ProcessesOf(node)) {
    v1::Task::Rank& rank = *task.add_ranks();
    rank.set_rank(planned->rank());
    for (const uint32_t cpu : ParseIndexList(planned->cpus()).value_or(IndexList()))
      rank.add_cpus(cpu);
    *rank.mutable_memory_nodes() = planned->numa();
  }
}

void CommonContract(TaskDraft& draft) {
  draft.Set("COORD_JOB_ID", draft.job.id());
  draft.Set("COORD_ATTEMPT", draft.job.attempt());
  draft.Set("COORD_NODE", draft.node.name());
  draft.Set("COORD_NODE_ADDRESS", draft.node.address());
  draft.Set("GLOO_SOCKET_IFNAME", draft.node.interface());
  draft.Set("TP_SOCKET_IFNAME", draft.node.interface());
  draft.Set("NCCL_SOCKET_IFNAME", "=" + draft.node.interface());  // Without "=", it is a prefix.
  draft.Suggest("PYTHONUNBUFFERED", 1);  // Or Python's output would come in blocks, and late.
}

}  // namespace

absl::Status AdaptSpec(v1::JobSpec& spec) {
  const auto is_main = [](int framework) {
    return framework != v1::FRAMEWORK_TORCH && framework != v1::FRAMEWORK_MPI;
  };
  const bool has_services = Uses(spec, v1::FRAMEWORK_RAY) || Uses(spec, v1::FRAMEWORK_MINDSPORE);
  if (std::ranges::count_if(spec.frameworks(), is_main) > 1 ||
      (has_services && spec.frameworks_size() > 1)) {
    return absl::InvalidArgumentError(
        "only mpi can be added to another framework, and not to ray or mindspore");
  }
  if (Uses(spec, v1::FRAMEWORK_RAY) && !spec.no_cards() && spec.cards_per_rank() == 0) {
    spec.set_all_cards_per_rank(true);
  }
  return absl::OkStatus();
}

absl::Status AddServices(v1::Job& job) {
  v1::Plan& plan = *job.mutable_plan();
  const auto add_extra = [&plan](const char* service) {
    v1::RankPlan& extra = *plan.mutable_nodes(0)->add_extras();
    extra.set_rank(plan.world_size());
    extra.set_service(service);
  };
  if (Uses(job.spec(), v1::FRAMEWORK_MINDSPORE)) add_extra("scheduler");
  if (Uses(job.spec(), v1::FRAMEWORK_RAY)) {
    if (plan.world_size() != job.node_count()) {
      return absl::InvalidArgumentError(
          "Ray starts its own workers, so it takes one rank on each node; size the job with "
          "--nodes and --cards");
    }
    add_extra("head");
    for (int i = 1; i < plan.nodes_size(); ++i)
      plan.mutable_nodes(i)->mutable_ranks(0)->set_service("worker");
  }
  return absl::OkStatus();
}

size_t PortsNeeded(const v1::Job& job, int node_index) {
  size_t count = (node_index == 0 ? kFirstNodePorts : 0) + HcclPortsNeeded(job, node_index);
  if (Uses(job.spec(), v1::FRAMEWORK_TENSORFLOW))
    count += job.plan().nodes(node_index).ranks_size();
  return count;
}

absl::StatusOr<TaskBuilder> TaskBuilder::Create(const v1::Job& job,
                                                std::shared_ptr<const v1::LaunchRequest> request) {
  TaskBuilder builder(std::move(request));
  JobWide& job_wide = builder.job_wide_;
  if (Uses(job.spec(), v1::FRAMEWORK_TENSORFLOW))
    job_wide.tensorflow_workers = TensorFlowWorkers(job.plan());
  if (job_wide.tensorflow_workers.size() > kLongestVariable) {
    return absl::InvalidArgumentError(
        absl::StrCat("TF_CONFIG for ", job.world_size(),
                     " ranks would pass the kernel's limit of 128 KiB; use --cards-per-rank all"));
  }
  job_wide.wireup = DescribeWireup(job);
  const auto preview = [&]() -> absl::StatusOr<v1::Task> {
    v1::Task task = builder.Build(job, 0);
    RETURN_IF_ERROR(PreviewRules(task));
    return task;
  };
  RETURN_IF_ERROR(PrepareHccl(job, *builder.request_, job_wide, preview));
  return builder;
}

v1::Task TaskBuilder::Build(const v1::Job& job, int node_index) const {
  v1::Task task;
  Build(job, node_index, task);
  return task;
}

void TaskBuilder::Build(const v1::Job& job, int node_index, v1::Task& task) const {
  AddProcesses(job, *request_, node_index, task);
  *task.mutable_files() = job_wide_.files;
  TaskDraft draft(job, job_wide_, node_index, task);
  const v1::JobSpec& spec = job.spec();
  CommonContract(draft);
  NodeRulesContract(draft);
  DeviceContract(draft);
  // Ray's own workers would inherit these, and take themselves for rank 0.
  if (!Uses(spec, v1::FRAMEWORK_RAY)) TorchContract(draft);
  HcclContract(draft);
  UsesMpi(spec) ? MpiContract(draft) : MpiGuardContract(draft);
  if (Uses(spec, v1::FRAMEWORK_HOROVOD)) HorovodContract(draft);
  if (Uses(spec, v1::FRAMEWORK_HOROVOD_GLOO)) HorovodGlooContract(draft);
  if (Uses(spec, v1::FRAMEWORK_JAX)) JaxContract(draft);
  if (Uses(spec, v1::FRAMEWORK_MINDSPORE)) MindSporeContract(draft);
  if (Uses(spec, v1::FRAMEWORK_RAY)) RayContract(draft);
  if (Uses(spec, v1::FRAMEWORK_TENSORFLOW)) TensorFlowContract(draft);
}

v1::ShownVariable Show(const v1::Variable& variable) {
  v1::ShownVariable shown;
  shown.set_name(Printable(variable.name()));
  shown.set_origin(variable.origin());
  shown.set_hidden(variable.secret() || variable.origin() == v1::ORIGIN_INHERITED);
  shown.set_decided_on_node(variable.decided_on_node());
  if (!shown.hidden()) shown.set_value(Printable(variable.value()));
  return shown;
}

}  // namespace coord
