// From a job to its nodes' tasks. The steps come in the order in which a launch takes them.
#pragma once

#include <memory>

#include "coordinator/contracts/contract.h"

namespace coord {

// Before placement: fills in what the job's frameworks imply about its shape.
absl::Status AdaptSpec(v1::JobSpec& spec);

// After placement: marks or adds the processes that only serve the others.
absl::Status AddServices(v1::Job& job);

size_t PortsNeeded(const v1::Job& job, int node_index);

class TaskBuilder {
 public:
  // Builds the job-wide data from a plan that has its ports, or says why the job could not work.
  static absl::StatusOr<TaskBuilder> Create(const v1::Job& job,
                                            std::shared_ptr<const v1::LaunchRequest> request);

  // All that one node needs to run its part of `job`, which by now has its id.
  v1::Task Build(const v1::Job& job, int node_index) const;
  // The same, into an empty task, which may be on an arena.
  void Build(const v1::Job& job, int node_index, v1::Task& task) const;

  const std::shared_ptr<const v1::LaunchRequest>& request() const { return request_; }

 private:
  explicit TaskBuilder(std::shared_ptr<const v1::LaunchRequest> request)
      : request_(std::move(request)) {}

  std::shared_ptr<const v1::LaunchRequest> request_;
  JobWide job_wide_;
};

// Without its value, if that is a secret.
v1::ShownVariable Show(const v1::Variable& variable);

}  // namespace coord
