#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/flags/flags.h"
#include "common/monitoring/metrics.h"
#include "common/rpc/stream.h"
#include "coord/v1/hardware.pb.h"
#include "foreign/pod_resources.pb.h"

namespace coord::agent {

struct KubeletOptions {
  void Declare(Flags& flags);

  std::string socket;  // Empty: there is no kubelet to ask.
  std::string own_pod;
  bool whole_node = false;
};

// Which cards the kubelet has given to other pods. It cannot be watched, so it is asked again and
// again. Whatever it leaves in doubt counts as held.
class PodCards {
 public:
  PodCards(EventLoop& loop, KubeletOptions options, Callback changed);

  // Sets Card.holder.
  void Mark(v1::Topology& topology) const;

  void AddMetrics(Metrics& metrics) const;

 private:
  struct Hold {
    std::string holder;
    v1::Vendor vendor;
    std::string card;  // A GPU's UUID or a chip's physical id. Empty: it could be any.

    bool Covers(const v1::Card& candidate) const;
    bool operator==(const Hold&) const = default;
  };

  void Ask();
  void OnAnswer(const absl::StatusOr<kubelet::PodList>& answer);
  std::vector<Hold> HoldsOf(const kubelet::PodList& list) const;

  const KubeletOptions options_;
  const Callback changed_;
  absl::Status contact_;
  std::vector<Hold> holds_;
  std::unique_ptr<rpc::Channel> channel_;
  rpc::Stream<kubelet::PodList, kubelet::ListRequest> call_;
  Timer timer_;  // For the call's deadline, or else for the next call.
};

}  // namespace coord::agent
