#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "common/status/status.h"
#include "coord/v1/job.pb.h"

namespace coord {

// Gives one job's ranks their CPUs and NUMA nodes.
//
// A host's cores are divided between all its cards, whichever of them are in use. As no card is in
// two jobs, two jobs then get different cores without either knowing of the other.
class Binding {
 public:
  explicit Binding(const v1::JobSpec& spec) : spec_(spec) {}

  // The ranks of `node` already have their cards. It must outlive this, and not change.
  absl::Status Bind(const v1::Topology& topology, v1::NodePlan& node);

 private:
  const v1::JobSpec& spec_;
  // A large cluster has few kinds of host, and each is worked out once.
  absl::flat_hash_map<std::string, const v1::NodePlan*> by_kind_;
};

}  // namespace coord
