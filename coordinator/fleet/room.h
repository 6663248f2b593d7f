#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "coordinator/fleet/fleet.h"
#include "coordinator/placement/node_view.h"
#include "coordinator/store/store.h"

namespace coord {

// Who holds which cards, and who waits for some.
class Room {
 public:
  struct Holding {
    std::map<uint32_t, std::string> cards;  // As NodeView::holders.
    std::optional<uint32_t> slot;
  };
  using Holdings = absl::flat_hash_map<std::string, Holding>;  // By node.

  // Keeps others off some cards for as long as it exists.
  class Reservation {
   public:
    Reservation(Room& room, Holdings holdings);
    // What `job`'s plan names.
    Reservation(Room& room, const v1::Job& job);
    Reservation(const Reservation&) = delete;
    ~Reservation();

   private:
    Room& room_;
    const Holdings holdings_;
    friend class Room;
  };

  // Calls back, oldest first, whenever what did not fit may fit now. The callback may destroy it.
  class Waiter {
   public:
    Waiter(Room& room, Callback retry);
    Waiter(const Waiter&) = delete;
    ~Waiter() { room_.waiters_.erase(ticket_); }

   private:
    Room& room_;
    const uint64_t ticket_;
  };

  // With a `tether`, other coordinators share the store, and their jobs' cards are respected.
  Room(EventLoop& loop, Store& store, Fleet& fleet, std::string tether);

  // The nodes in natural order, or else `hosts`, which must exist. What `own` holds looks free.
  absl::StatusOr<std::vector<NodeView>> View(absl::Span<const std::string> hosts = {},
                                             const Reservation* own = nullptr);

  void OnChanged();

 private:
  NodeView ViewOf(const Fleet::Member& member, const Reservation* own) const;
  absl::Status AddOtherTethers(std::vector<NodeView>& cluster);
  void WakeWaiters();

  Store& store_;
  Fleet& fleet_;
  const std::string tether_;
  absl::flat_hash_map<std::string, std::vector<const Reservation*>> reservations_;  // By node.
  std::map<uint64_t, Callback> waiters_;
  uint64_t next_ticket_ = 0;
  // The tickets that this round has yet to retry.
  uint64_t next_in_round_ = 0;
  uint64_t round_end_ = 0;
  bool has_changed_ = false;                         // Since it began.
  std::chrono::steady_clock::time_point next_wake_;  // At the earliest.
  Timer wake_timer_;
};

}  // namespace coord
