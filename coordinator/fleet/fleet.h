#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/loop/event_loop.h"
#include "common/rpc/agent_methods.h"
#include "common/text/host_list.h"
#include "common/tls/identity.h"
#include "coordinator/fleet/node_clock.h"

namespace coord {

class Run;

// The nodes that have joined, and their control streams.
class Fleet {
 public:
  using Control = rpc::Stream<v1::AgentMessage, v1::CoordinatorMessage>;

  // A run's place on a node.
  struct Seat {
    Run* run;
    int node_index;
  };

  struct Member {
    const std::string& name() const { return node.name(); }
    void Send(const v1::CoordinatorMessage& message);
    // What to add to a time on the node's clock to get the coordinator's.
    int64_t clock_offset_ns() const;

    v1::Node node;
    v1::Topology topology;  // The latest, which stays while the node is away.
    std::string key_fingerprint;
    std::deque<uint32_t> reserved_ports;
    std::map<std::string, Seat> seats;  // By run id.
    // By run id, the cards of tasks that may still run though their jobs have ended.
    std::map<std::string, std::vector<uint32_t>> stray_cards;
    Control control;
    uint64_t incarnation = 0;
    int silent_ticks = 0;
    int excused_ticks = 0;  // Further ones, in which it may have been waiting its turn to connect.
    NodeClock clock;
  };

  struct Observer {
    std::function<void(Member&)> connected;
    std::function<void(Member&)> disconnected;
    std::function<void(const std::vector<Member*>&)> lost;
    std::function<void(Member&)> drained;  // All that it was sent has left.
    std::function<void(Member&, v1::TaskStatus)> task_status;
    std::function<void(Member&)> described;  // It has sent its topology.
    Callback room_changed;                   // A launch that did not fit may fit now.
  };

  Fleet(EventLoop& loop, absl::Duration node_timeout, Observer observer);

  Member& Add(const std::string& name, const std::string& key_fingerprint);
  void Remove(const std::string& name);
  Member* Find(absl::string_view name);
  absl::StatusOr<Member*> Get(absl::string_view name);  // With an error for a user.
  absl::Duration node_timeout() const;
  const std::map<std::string, Member, NaturalOrder>& members() const { return members_; }

  // PermissionDenied: the node was removed, and this certificate with it.
  absl::StatusOr<Member*> Authenticate(const Identity& caller);

  void Accept(const Identity& caller, const v1::AgentMessage& hello, Control control);

 private:
  void OnMessage(Member& member, v1::AgentMessage message);
  void SendAssignments(Member& member, const v1::AgentMessage& question) const;
  void Tick();

  const absl::Duration heartbeat_interval_;
  Observer observer_;
  std::map<std::string, Member, NaturalOrder> members_;
  absl::flat_hash_map<std::string, Member*> by_name_;  // Comparing in natural order is slow.
  int arrivals_ = 0;  // Nodes that have lately been added or have connected.
  Timer tick_timer_;
};

}  // namespace coord
