#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/rpc/agent_methods.h"
#include "common/rpc/cluster_methods.h"
#include "coordinator/service/fleet.h"

namespace coord {

// One Follow call: passes on a job's output from its nodes, at the caller's pace, and then its end.
// A node is asked only once it has output, so a quiet job costs nothing here.
class Follower {
 public:
  using Caller = rpc::Stream<v1::FollowRequest, v1::FollowEvent>;
  using Source = rpc::Stream<v1::NodeOutput, v1::SendOutputResponse>;

  // `done` should destroy this. It is called on a later turn of the loop.
  Follower(EventLoop& loop, Fleet& fleet, uint64_t reader, v1::FollowRequest request, Caller caller,
           Callback done);

  uint64_t job() const { return request_.job(); }

  // `node_index` is -1 if any part of `job` may have changed.
  void OnJobChanged(const v1::Job& job, int node_index);
  void OnNodeConnected(Fleet::Member& member);
  void OnNodeLost(const Fleet::Member& member);
  // Once the job has ended, stops waiting for nodes that are lost or have been removed.
  void GiveUpOnLostNodes();
  void AcceptSource(Fleet::Member& member, Source source);

 private:
  struct Node {
    v1::OutputQuery query;  // For this node's ranks, with their cursors.
    Source source;
    bool finished = false;
  };

  void Consider(const v1::Job& job, int node_index);
  void Ask(Fleet::Member& member, Node& node);
  void OnOutput(const std::string& name, Node& node, v1::NodeOutput output);
  void FinishNode(const std::string& name, Node& node, absl::string_view error);
  void Notify(const std::string& notice);
  void FinishIfDone();

  Fleet& fleet_;
  const uint64_t reader_;
  const v1::FollowRequest request_;
  Caller caller_;
  std::string run_id_;
  v1::JobState state_ = v1::JOB_STATE_UNSPECIFIED;
  std::map<std::string, Node> nodes_;
  size_t unfinished_ = 0;
  std::vector<Node*> paused_;
  std::optional<v1::Job> last_event_;
  Timer done_;
};

}  // namespace coord
