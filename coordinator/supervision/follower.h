#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/rpc/cluster_methods.h"
#include "coordinator/fleet/output_relay.h"

namespace coord {

// One Follow call: passes on a job's output, attempt after attempt, and then its end.
class Follower {
 public:
  using Caller = rpc::Stream<v1::FollowRequest, v1::FollowEvent>;
  using JobFinder = std::function<absl::StatusOr<std::shared_ptr<const v1::Job>>()>;

  // `done` should destroy this. It is called on a later turn of the loop.
  Follower(const Services& services, v1::FollowRequest request, Caller caller, JobFinder find_job,
           Callback done);

  uint64_t job() const { return request_.job(); }

  // `node_index` is -1 if any part of `job` may have changed.
  void OnJobChanged(const v1::Job& job, int node_index);
  void OnNodeLost(const Fleet::Member& member);

 private:
  void OpenRelay(const std::string& run_id);
  void HoldOutput(const v1::Job& job, int node_index);
  void OnAttemptRead();
  void AskForReceipt();
  void OnReceipt();
  void OnHalfClosed();
  void Fail(const absl::Status& why);
  void RemarkOnState(const v1::Job& job);
  void Notify(const std::string& notice);

  const Services& services_;
  v1::FollowRequest request_;  // Its attempt is the one being read.
  Caller caller_;
  const JobFinder find_job_;
  std::string run_id_;
  std::string last_remark_;
  size_t receipts_due_ = 0;
  Intake intake_;
  std::optional<OutputRelay> relay_;
  Intake never_open_;
  std::map<std::string, OutputRelay> holds_;  // By run id. They ask for output, and take none.
  std::optional<v1::Job> last_event_;
  Timer done_;
};

}  // namespace coord
