// What Kubernetes is told about one node: a condition, an event when that changes, and a taint.
#pragma once

#include <string>

#include "coord/v1/hardware.pb.h"
#include "coord/v1/node.pb.h"
#include "coordinator/kubernetes/api_client.h"

namespace coord::kubernetes {

struct NodeReport {
  enum class Kind {
    kSound,
    kFaulty,
    kSilent,   // Does not replace a fault, since silence mends nothing.
    kRemoved,  // Takes away the condition and the taint.
  };
  Kind kind = Kind::kRemoved;
  std::string message;

  bool operator==(const NodeReport&) const = default;
};

// For a node that is ready or lost.
NodeReport ReportOn(const v1::Node& node, const v1::Topology& topology);

// Makes the Node object say `report`. It starts from what the object says now, so it is safe to
// repeat. NotFound: Kubernetes has no such node.
absl::Status Publish(ApiClient& api, const std::string& name, const NodeReport& report,
                     bool manage_taint);

}  // namespace coord::kubernetes
