// A contract is what one framework or library expects of a launcher: a pure function from a job's
// plan to one node's variables. Contracts compose; of two that set a variable, the later wins.
#pragma once

#include "common/job/environment.h"
#include "coord/v1/job.pb.h"

namespace coord {

// One node's task, while the contracts fill it in.
class TaskDraft {
 public:
  TaskDraft(const v1::Job& job, int node_index, v1::Task& task)
      : job(job),
        plan(job.plan()),
        node_index(node_index),
        node(plan.nodes(node_index)),
        task(task) {}

  // For all ranks on the node.
  void Set(absl::string_view name, const absl::AlphaNum& value) {
    AddVariable(*task.mutable_program()->mutable_variables(), v1::ORIGIN_GENERATED, name, value);
  }
  // The same, unless the caller's environment has it.
  void Suggest(absl::string_view name, const absl::AlphaNum& value) {
    AddVariable(*task.mutable_program()->mutable_variables(), v1::ORIGIN_DEFAULT, name, value);
  }
  void SetFor(int local_rank, absl::string_view name, const absl::AlphaNum& value) {
    AddVariable(*task.mutable_ranks(local_rank)->mutable_variables(), v1::ORIGIN_GENERATED, name,
                value);
  }

  const v1::Job& job;
  const v1::Plan& plan;
  const int node_index;
  const v1::NodePlan& node;
  v1::Task& task;
};

// Which cards a rank sees.
void DeviceContract(TaskDraft& draft);

// PyTorch's env:// and torchelastic, which DeepSpeed and Accelerate also read.
void TorchContract(TaskDraft& draft);

}  // namespace coord
