#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/rpc/fence_methods.h"
#include "coord/v1/job.pb.h"
#include "coordinator/fleet/pacer.h"

namespace coord {

// One job's fences. A result is built once, and goes to each node as fast as that node takes it.
// Nothing is stored: after a restart, the nodes repeat their parts.
class FenceHub {
 public:
  // `job` outlives this.
  FenceHub(EventLoop& loop, const v1::Job& job);

  void Accept(int node_index, rpc::FenceStream stream);
  void OnTaskStatus(int node_index);

 private:
  struct Fence {
    std::string protocol;
    std::shared_ptr<std::string> data = std::make_shared<std::string>();
    std::vector<bool> arrived;  // By node.
    size_t missing = 0;
    std::vector<int> waiting;
  };
  struct Node {
    rpc::FenceStream stream;
    std::string part;  // As much as has come.
    // The result that it is being sent, and what is left of that.
    uint64_t fence = 0;
    std::shared_ptr<const std::string> result;
    absl::string_view unsent;
    bool piece_due = false;  // Even an empty result takes one.
  };

  void OnPiece(int node_index, const v1::FencePiece& piece);
  absl::Status Arrive(int node_index, const v1::FencePiece& last, absl::string_view part);
  void Release(uint64_t number);
  size_t SendPiece(uint64_t node_index);
  void CheckDeparted();
  void Fail(int node_index, absl::string_view error);

  const v1::Job& job_;
  std::vector<Node> nodes_;
  // No node can be more than one fence ahead of another, so this holds at most two.
  std::map<uint64_t, Fence> fences_;
  std::vector<int> departed_;  // Nodes whose ranks have all finished well.
  Pacer pacer_;
};

}  // namespace coord
