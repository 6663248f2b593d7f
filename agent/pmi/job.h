#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace coord::pmi {

struct Node {
  std::string name;
  uint32_t first_rank;
  uint32_t rank_count;
};

// The job, as a server of one MPI library's protocol sees it. Only for the loop's thread.
class Job {
 public:
  using FenceDone = std::function<void(std::string all_parts)>;

  virtual ~Job() = default;

  const Node& here() const { return nodes[node_index]; }
  uint32_t world_size() const { return nodes.back().first_rank + nodes.back().rank_count; }

  // The executor can know of these by the time that they return, and so before the rank exits.
  virtual void OnInit(uint32_t local_rank, absl::string_view protocol) = 0;
  virtual void OnFinalize(uint32_t local_rank) = 0;
  virtual void OnWords(uint32_t local_rank, absl::string_view words) = 0;

  // The rank should be kept waiting until `release` is called.
  virtual void OnAbort(uint32_t local_rank, int code, std::function<void()> release) = 0;
  virtual void Fail(absl::string_view error) = 0;

  // Calls `done` later, once every node has brought its part.
  virtual void Fence(absl::string_view protocol, std::string part, FenceDone done) = 0;

  std::string name;
  std::string session_directory;
  std::vector<Node> nodes;
  uint32_t node_index = 0;
};

}  // namespace coord::pmi
