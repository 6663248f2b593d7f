// A contract is what one framework or library expects of a launcher: a pure function from a job's
// plan to one node's variables. Contracts compose; of two that set a variable, the later wins.
// task_builder.cc says which apply to a job.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/job/environment.h"
#include "common/status/status.h"
#include "coord/v1/cluster_service.pb.h"

namespace coord {

// The first node's first ports: TaskDraft's rendezvous_port() and framework_port().
inline constexpr int kFirstNodePorts = 2;

// What is the same for every node, and so is built only once.
struct JobWide {
  // Each node gets them in its scratch directory, as private regular files of the job's user.
  google::protobuf::RepeatedPtrField<v1::Task::File> files;
  int hccl_chief_index = 0;
  uint32_t hccl_base_port = 0;
  std::vector<std::string> hccl_pod_names;  // By rank, if the table knows ranks by these.
  std::string tensorflow_workers;
  v1::Wireup wireup;
};

// One node's task, while the contracts fill it in.
class TaskDraft {
 public:
  TaskDraft(const v1::Job& job, const JobWide& job_wide, int node_index, v1::Task& task)
      : job(job),
        plan(job.plan()),
        job_wide(job_wide),
        node_index(node_index),
        node(plan.nodes(node_index)),
        task(task) {}

  // For all ranks on the node.
  void Set(absl::string_view name, const absl::AlphaNum& value);
  // The same, unless the caller's environment has it.
  void Suggest(absl::string_view name, const absl::AlphaNum& value);
  // Hides an inherited value.
  void Unset(absl::string_view name);
  void SetFor(int local_rank, absl::string_view name, const absl::AlphaNum& value);

  // The path on the node of a file in the scratch directory.
  std::string PathOf(absl::string_view file) const;

  // On the first node, for PyTorch's store.
  uint32_t rendezvous_port() const { return plan.nodes(0).ports(0); }
  // Also there, for the server of the job's framework, if that has one.
  uint32_t framework_port() const { return plan.nodes(0).ports(1); }
  // "ADDRESS:PORT" of that server.
  std::string FrameworkAddress() const;

  const v1::Job& job;
  const v1::Plan& plan;
  const JobWide& job_wide;
  const int node_index;
  const v1::NodePlan& node;
  v1::Task& task;
};

// Which cards a rank sees.
void DeviceContract(TaskDraft& draft);

// PyTorch's env:// and torchelastic, which DeepSpeed and Accelerate also read.
void TorchContract(TaskDraft& draft);

// What the next three have coord-pmi serve, on whichever node.
v1::Wireup DescribeWireup(const v1::Job& job);
void MpiContract(TaskDraft& draft);
void HorovodContract(TaskDraft& draft);  // With MpiContract.
void HorovodGlooContract(TaskDraft& draft);

// For a job without MpiContract. Left alone, each rank of an MPI program would succeed as a world
// of one; this makes MPI_Init fail.
void MpiGuardContract(TaskDraft& draft);

void JaxContract(TaskDraft& draft);

// Each rank listens on one of the last ports of its node.
std::string TensorFlowWorkers(const v1::Plan& plan);
void TensorFlowContract(TaskDraft& draft);

// The first node's extra process is the scheduler.
void MindSporeContract(TaskDraft& draft);

// One rank on each node. Rank 0 runs the program, the others are workers, and the extra is the
// head.
void RayContract(TaskDraft& draft);

}  // namespace coord
