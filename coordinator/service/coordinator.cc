#include "coordinator/service/coordinator.h"

#include <algorithm>
#include <set>

#include "common/job/claims.h"
#include "common/log/log.h"
#include "coordinator/access/ownership.h"
#include "coordinator/placement/offer.h"
#include "coordinator/service/health_service.h"

namespace coord {

Coordinator::Coordinator(EventLoop& loop, Store& store, const Options& options)
    : store_(store),
      tethered_(!options.tether.empty()),
      certificate_lifetime_(options.certificate_lifetime),
      fleet_(loop, options.node_timeout,
             {.connected =
                  [this](Fleet::Member& member) {
                    Run::OnNodeConnected(member);
                    relays_.OnNodeConnected(member);
                    room_.OnChanged();
                  },
              .disconnected =
                  [this](Fleet::Member& member) {
                    if (tethered_) GiveUpOnTethered(member, "its agent has gone, with its ranks");
                  },
              .lost = std::bind_front(&Coordinator::OnLost, this),
              .drained = Run::OnNodeDrained,
              .task_status = std::bind_front(&Coordinator::OnTaskStatus, this),
              .described =
                  [this](Fleet::Member& member) {
                    RememberCards(member);
                    exclusions_.OnDescribed(member);
                  },
              .room_changed = [this] { room_.OnChanged(); }}),
      room_(loop, store, fleet_, options.tether),
      exclusions_(loop, store, fleet_, room_, tethered_),
      services_{loop, store, fleet_, room_, exclusions_, relays_, options.tether},
      jobs_(services_, [this](const v1::Job& job, int node_index) {
        if (IsFinal(job.state())) ++ended_jobs_[job.state()];
        for (auto& [id, follower] : followers_) {
          if (follower.job() == job.id()) follower.OnJobChanged(job, node_index);
        }
      }) {
  AddRoutes();
  AddHealthRoutes(router_, services_);
}

void Coordinator::AddRoutes() {
  using Caller = const Identity&;
  router_.Handle(rpc::kLaunch, Role::kUser, [this](Caller caller, auto request, auto stream) {
    jobs_.Launch(caller, std::move(request), std::move(stream));
  });
  router_.HandleUnary(rpc::kGetJob, Role::kUser,
                      [this](Caller caller, const auto& request) -> absl::StatusOr<v1::Job> {
                        ASSIGN_OR_RETURN(const auto job, jobs_.Find(request.job()));
                        return AsSeenBy(caller, Reported(*job));
                      });
  router_.HandleUnary(rpc::kListJobs, Role::kUser,
                      [this](Caller caller, const auto& request) -> absl::StatusOr<v1::JobList> {
                        ASSIGN_OR_RETURN(std::vector<v1::Job> jobs,
                                         store_.ListJobs(request.finished()));
                        v1::JobList list;
                        for (v1::Job& job : jobs)
                          *list.add_jobs() = AsSeenBy(caller, std::move(job));
                        return list;
                      });
  router_.HandleUnary(rpc::kStop, Role::kUser,
                      [this](Caller caller, const auto& request) -> absl::StatusOr<v1::Job> {
                        ASSIGN_OR_RETURN(const auto job, jobs_.Find(request.job()));
                        RETURN_IF_ERROR(CheckOwner(caller, *job));
                        return jobs_.Stop(caller.name, request);
                      });
  router_.Handle(rpc::kFollow, Role::kUser, std::bind_front(&Coordinator::Follow, this));
  router_.HandleUnary(rpc::kListNodes, Role::kUser,
                      [this](Caller, const auto&) { return ListNodes(); });
  router_.HandleUnary(rpc::kGetTopology, Role::kUser,
                      std::bind_front(&Coordinator::GetTopology, this));
  router_.HandleUnary(rpc::kRemoveNode, Role::kAdmin, [this](Caller caller, const auto& request) {
    return RemoveNode(caller, request.name());
  });

  router_.Handle(rpc::kControl, Role::kNode, std::bind_front(&Fleet::Accept, &fleet_));
  router_.Handle(rpc::kFetchUpload, Role::kNode, std::bind_front(&Coordinator::SendUpload, this));
  router_.Handle(rpc::kJoinFences, Role::kNode, std::bind_front(&Coordinator::JoinFences, this));
  router_.Handle(rpc::kSendOutput, Role::kNode,
                 [this](Caller caller, const auto& opening, auto stream) {
                   const absl::StatusOr<Fleet::Member*> member = fleet_.Authenticate(caller);
                   if (!member.ok()) return stream.Finish(member.status());
                   relays_.Accept(**member, opening.reader(), std::move(stream));
                 });
}

void Coordinator::GiveUpOnTethered(Fleet::Member& member, const std::string& why) {
  member.node.set_state(v1::NODE_STATE_LOST);
  for (const auto& [run_id, seat] : std::map(member.seats)) {
    v1::TaskStatus status;
    status.set_run_id(run_id);
    status.set_ended(true);
    status.set_error(why);
    OnTaskStatus(member, std::move(status));
  }
  relays_.OnNodeGone(member.name());
}

void Coordinator::OnLost(const std::vector<Fleet::Member*>& members) {
  if (tethered_) {
    for (Fleet::Member* member : members) GiveUpOnTethered(*member, "it has stopped answering");
    return;
  }
  const auto record = [&]() -> absl::Status {
    for (const Fleet::Member* member : members) {
      RETURN_IF_ERROR(store_.Record(kSystem, "lose", member->name(),
                                    "silent for longer than the node timeout"));
    }
    return absl::OkStatus();
  };
  store_.Transaction(record).IgnoreError();
  for (Fleet::Member* member : members) {
    for (auto& [id, follower] : followers_) follower.OnNodeLost(*member);
    relays_.OnNodeGone(member->name());
    Run::OnNodeLost(*member);
  }
  room_.OnChanged();
}

absl::Status Coordinator::OpenCluster(KeyPair authority, const std::string& secret) {
  RETURN_IF_ERROR(gatekeeper_.OpenCluster(std::move(authority), secret));
  ASSIGN_OR_RETURN(const auto nodes, store_.Nodes());
  for (const Store::Node& node : nodes)
    fleet_.Add(node.name, node.key_fingerprint).node.set_cards(node.cards);
  RETURN_IF_ERROR(exclusions_.Open());
  return jobs_.Resume();
}

void Coordinator::RememberCards(Fleet::Member& member) {
  const size_t cards = OwnCards(member.topology).size();
  if (cards == member.node.cards()) return;
  member.node.set_cards(cards);
  if (tethered_) return;  // Its nodes are not stored.
  commits_.Add(
      {.write = [this, name = member.name(), cards] { return store_.SetCardCount(name, cards); },
       .done =
           [](const absl::Status& saved) {
             if (!saved.ok()) LogError(saved.message());
           }});
}

absl::StatusOr<v1::NodeList> Coordinator::ListNodes() {
  ASSIGN_OR_RETURN(const std::vector<NodeView> cluster, room_.View());
  v1::NodeList list;
  for (const NodeView& view : cluster) {
    v1::Node& node = *list.add_nodes() = *view.node;
    *node.mutable_labels() = view.topology->labels();
    std::set<uint64_t> jobs;  // A job has a seat for each of its tests.
    for (const auto& [run_id, seat] : fleet_.Find(view.name())->seats) {
      if (seat.run->job().id() != 0) jobs.insert(seat.run->job().id());
    }
    node.mutable_jobs()->Add(jobs.begin(), jobs.end());
    for (const v1::Card* card : OwnCards(*view.topology)) {
      if (view.Obstacle(*card).empty()) node.set_free_cards(node.free_cards() + 1);
      if (node.card_model().empty()) node.set_card_model(card->model());
    }
  }
  return list;
}

absl::StatusOr<v1::ClusterTopology> Coordinator::GetTopology(
    const Identity& caller, const v1::GetTopologyRequest& request) {
  std::vector<std::string> wanted(request.hosts().begin(), request.hosts().end());
  std::ranges::sort(wanted, NaturalOrder());
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  ASSIGN_OR_RETURN(const std::vector<NodeView> cluster, room_.View(wanted));
  v1::ClusterTopology result;
  for (const NodeView& view : cluster) {
    v1::Topology& topology = *result.add_nodes() = *view.topology;
    topology.set_name(view.name());
    HideOthersCommands(caller, topology);
    if (view.node->state() != v1::NODE_STATE_READY) {
      topology.add_problems("the node is not ready, so this picture may be old or empty");
    }
    for (v1::Card& card : *topology.mutable_cards()) {
      if (!view.holders.contains(card.index())) continue;
      card.set_holder(view.holders.at(card.index()));
      if (card.unusable() == kClaimedByAnother) card.clear_unusable();
    }
  }
  return result;
}

absl::StatusOr<v1::Node> Coordinator::RemoveNode(const Identity& caller, const std::string& name) {
  ASSIGN_OR_RETURN(const Fleet::Member* member, fleet_.Get(name));
  if (member->control) {
    return absl::FailedPreconditionError(absl::StrCat(name, " is connected; stop its agent first"));
  }
  if (!member->seats.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat(name, " has an active job; first run: coordctl stop --force ",
                     member->seats.begin()->second.run->job().id()));
  }
  RETURN_IF_ERROR(store_.Transaction([&]() -> absl::Status {
    RETURN_IF_ERROR(store_.RemoveNode(name));
    return store_.Record(caller.name, "remove", name, "");
  }));
  LogInfo("node ", name, " has been removed");
  v1::Node node = member->node;
  fleet_.Remove(name);
  relays_.OnNodeGone(name);
  room_.OnChanged();
  router_.EndRevokedCalls();
  return node;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): try_emplace moves it.
void Coordinator::Follow(const Identity& caller, v1::FollowRequest request,
                         Follower::Caller stream) {
  const auto find_job = [this, job = request.job()] { return jobs_.Find(job); };
  const auto job = find_job();
  const absl::Status allowed = job.ok() ? CheckOwner(caller, **job) : job.status();
  if (!allowed.ok()) return stream.Finish(allowed);
  const uint64_t id = next_call_++;
  followers_
      .try_emplace(id, services_, std::move(request), std::move(stream), find_job,
                   [this, id] { followers_.erase(id); })
      .first->second.OnJobChanged(**job, -1);
}

void Coordinator::OnTaskStatus(Fleet::Member& member, v1::TaskStatus status) {
  if (!Run::OnTaskStatus(member, std::move(status))) room_.OnChanged();
}

absl::StatusOr<Fleet::Seat> Coordinator::FindSeat(const Identity& caller,
                                                  const std::string& run_id) {
  ASSIGN_OR_RETURN(const Fleet::Member* member, fleet_.Authenticate(caller));
  const auto seat = member->seats.find(run_id);
  if (seat == member->seats.end())
    return absl::NotFoundError("this node has no part in such a run");
  return seat->second;
}

void Coordinator::SendUpload(const Identity& caller, const v1::FetchUploadRequest& request,
                             UploadStream stream) {
  const absl::StatusOr<Fleet::Seat> seat = FindSeat(caller, request.run_id());
  if (!seat.ok()) return stream.Finish(seat.status());
  auto launch = seat->run->request();
  if (!launch) return stream.Finish(absl::NotFoundError("the coordinator no longer has it"));

  const uint64_t id = next_call_++;
  Download& download = downloads_[id] = {std::move(launch), 0, std::move(stream)};
  download.stream.Listen({.closed = [this, id](const absl::Status&) { downloads_.erase(id); },
                          .drained =
                              [this, id] {
                                download_pacer_.OnDrained(id);
                                download_pacer_.Add(id);
                              }});
  download_pacer_.Add(id);
}

size_t Coordinator::SendUploadPiece(uint64_t id) {
  const auto found = downloads_.find(id);
  if (found == downloads_.end()) return 0;
  Download& download = found->second;
  const std::string& upload = download.request->upload();
  // Only after the last piece has left, so that the pacer hears of that.
  if (download.sent == upload.size()) {
    download.stream.Finish(absl::OkStatus());
    downloads_.erase(found);
    return 0;
  }
  v1::UploadPiece piece;
  piece.set_data(upload.substr(download.sent, rpc::kBacklogLimit));
  download.sent += piece.data().size();
  download.stream.Send(piece);
  return piece.data().size();
}

void Coordinator::JoinFences(const Identity& caller, const v1::FencePiece& opening,
                             rpc::FenceStream stream) {
  const absl::StatusOr<Fleet::Seat> seat = FindSeat(caller, opening.run_id());
  if (!seat.ok()) return stream.Finish(seat.status());
  seat->run->JoinFences(seat->node_index, std::move(stream));
}

}  // namespace coord
