#include "coordinator/contracts/task_builder.h"

#include "common/text/display.h"
#include "common/text/index_list.h"
#include "common/time/time.h"
#include "coordinator/contracts/contract.h"

namespace coord {

v1::Task BuildTask(const v1::Job& job, const v1::Program& program, int node_index) {
  const v1::NodePlan& node = job.plan().nodes(node_index);
  v1::Task task;
  task.set_run_id(job.run_id());
  if (job.tether().empty()) task.set_user(job.user());
  *task.mutable_program() = program;
  task.set_grace_ns(absl::ToInt64Nanoseconds(FromProto(job.spec().grace())));
  // With the node's index, because several agents may share one work directory.
  task.set_scratch_directory(
      absl::StrCat(node.work_directory(), "/coord-", job.run_id(), "-", node_index));
  if (node_index == 0) task.add_ports(job.plan().port());
  for (const v1::Card& card : node.cards()) task.add_cards(card.index());
  for (const v1::RankPlan& planned : node.ranks()) {
    v1::Task::Rank& rank = *task.add_ranks();
    rank.set_rank(planned.rank());
    for (const uint32_t cpu : ParseIndexList(planned.cpus()).value_or(IndexList()))
      rank.add_cpus(cpu);
    *rank.mutable_memory_nodes() = planned.numa();
  }

  TaskDraft draft(job, node_index, task);
  draft.Set("COORD_JOB_ID", job.id());
  draft.Set("COORD_NODE", node.name());
  draft.Set("COORD_NODE_ADDRESS", node.address());
  draft.Suggest("PYTHONUNBUFFERED", 1);  // Or Python's output would come in blocks, and late.
  DeviceContract(draft);
  TorchContract(draft);
  return task;
}

v1::ShownVariable Show(const v1::Variable& variable) {
  v1::ShownVariable shown;
  shown.set_name(Printable(variable.name()));
  shown.set_origin(variable.origin());
  shown.set_hidden(variable.secret() || variable.origin() == v1::ORIGIN_INHERITED);
  if (!shown.hidden()) shown.set_value(Printable(variable.value()));
  return shown;
}

}  // namespace coord
