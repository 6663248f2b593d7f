#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>

#include "common/rpc/router.h"
#include "common/tls/certificates.h"
#include "coordinator/checks/checks.h"
#include "coordinator/fleet/exclusions.h"
#include "coordinator/fleet/fleet.h"
#include "coordinator/fleet/pacer.h"
#include "coordinator/service/gatekeeper.h"
#include "coordinator/service/group_commit.h"
#include "coordinator/service/records.h"
#include "coordinator/service/trace_readers.h"
#include "coordinator/store/store.h"
#include "coordinator/supervision/follower.h"
#include "coordinator/supervision/job_table.h"

namespace coord {

// The coordinator's methods, over whatever transport its router is given to.
class Coordinator {
 public:
  struct Options {
    absl::Duration node_timeout = absl::Seconds(30);
    absl::Duration certificate_lifetime = absl::Hours(24 * 365);
    std::string tether;  // Names the coordctl that this runs in; empty in coordd.
  };

  Coordinator(EventLoop& loop, Store& store, const Options& options);

  // For coordd: takes up the stored nodes and jobs, and lets hosts join with `secret`.
  absl::Status OpenCluster(KeyPair authority, const std::string& secret);

  Gatekeeper& gatekeeper() { return gatekeeper_; }

  // For coordctl: admits an agent that it has started.
  void AddLocalNode(const Identity& node) { fleet_.Add(node.name, node.key_fingerprint); }
  bool IsReady(const Identity& node) { return StateOf(node.name) == v1::NODE_STATE_READY; }
  v1::NodeState StateOf(const std::string& name) {
    const Fleet::Member* member = fleet_.Find(name);
    return member == nullptr ? v1::NODE_STATE_UNSPECIFIED : member->node.state();
  }

  rpc::Router& router() { return router_; }
  const Services& services() const { return services_; }
  // Since this coordinator started, by final state.
  const auto& ended_jobs() const { return ended_jobs_; }

 private:
  using UploadStream = rpc::Stream<v1::FetchUploadRequest, v1::UploadPiece>;
  struct Download {
    std::shared_ptr<const v1::LaunchRequest> request;
    size_t sent = 0;
    UploadStream stream;
  };

  void AddRoutes();
  // A tethered agent never comes back, and its ranks end with its connection.
  void GiveUpOnTethered(Fleet::Member& member, const std::string& why);
  void OnLost(const std::vector<Fleet::Member*>& members);
  void RememberCards(Fleet::Member& member);
  absl::StatusOr<v1::NodeList> ListNodes();
  absl::StatusOr<v1::ClusterTopology> GetTopology(const Identity& caller,
                                                  const v1::GetTopologyRequest& request);
  absl::StatusOr<v1::Node> RemoveNode(const Identity& caller, const std::string& name);
  void Follow(const Identity& caller, v1::FollowRequest request, Follower::Caller stream);
  absl::StatusOr<Fleet::Seat> FindSeat(const Identity& caller, const std::string& run_id);
  void SendUpload(const Identity& caller, const v1::FetchUploadRequest& request,
                  UploadStream stream);
  size_t SendUploadPiece(uint64_t id);
  void JoinFences(const Identity& caller, const v1::FencePiece& opening, rpc::FenceStream stream);
  void OnTaskStatus(Fleet::Member& member, v1::TaskStatus status);

  Store& store_;
  const bool tethered_;
  const absl::Duration certificate_lifetime_;
  rpc::Router router_;
  Fleet fleet_;
  Room room_;
  Exclusions exclusions_;
  OutputRelays relays_;
  const Services services_;
  Checks checks_{services_, router_};
  GroupCommit commits_{services_.loop, store_};
  Gatekeeper gatekeeper_{services_, commits_, router_, certificate_lifetime_};
  JobTable jobs_;
  TraceReaders trace_readers_{services_, jobs_, router_};
  Records records_{services_, router_};
  std::array<uint64_t, v1::JobState_ARRAYSIZE> ended_jobs_{};
  uint64_t next_call_ = 0;
  std::map<uint64_t, Follower> followers_;
  std::map<uint64_t, Download> downloads_;
  Pacer download_pacer_{services_.loop, std::bind_front(&Coordinator::SendUploadPiece, this)};
};

}  // namespace coord
