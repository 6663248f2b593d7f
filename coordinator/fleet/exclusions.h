#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/health/exclusion.h"
#include "coordinator/fleet/exclusion_ledger.h"
#include "coordinator/fleet/fleet.h"

namespace coord {

class Room;
class Store;

// How many of `cards` may be quarantined without a person. More likely have one common cause.
size_t CardQuarantineCap(size_t cards);
size_t HostQuarantineCap(size_t hosts);

// The nodes and cards that new jobs are kept off. Each change is stored, with an event, before it
// shows in the `excluded` fields of the fleet's members.
class Exclusions {
 public:
  using List = std::vector<v1::Exclusion>;

  struct Conviction {
    std::string node;
    std::optional<uint32_t> card;  // The one that has this index now, or else the node itself.
    std::string reason;
  };

  // With `shared`, other coordinators change the store too.
  Exclusions(EventLoop& loop, Store& store, Fleet& fleet, Room& room, bool shared)
      : store_(store),
        fleet_(fleet),
        room_(room),
        shared_(shared),
        ledger_(store),
        faulty_timer_(loop, [this] { QuarantineFaulty(); }) {}

  // Takes up what is stored.
  absl::Status Open();

  // All or none. A second quarantine changes nothing. `actor` is a user, or kSystem. The caller
  // caps how many it asks for.
  absl::Status Quarantine(const std::string& actor, absl::Span<const Conviction> convictions);

  // Both return what they changed. Release lifts drains and quarantines alike, and forgives the
  // events that passive health has seen so far. A node's release leaves its cards as they are.
  absl::StatusOr<List> Drain(const std::string& actor, const v1::DrainRequest& request);
  absl::StatusOr<List> Release(const std::string& actor, const v1::DrainRequest& request);

  // `member` has a new topology: quarantines the cards that have faults, up to the cap.
  // Those of one turn of the loop are done together, since a common cause brings thousands.
  void OnDescribed(Fleet::Member& member);

  // The drains and quarantines, each with the place where its card is now.
  absl::StatusOr<List> All();

  // How many cards passive health may have in quarantine at a time.
  size_t Cap() const;
  // The nodes with faulty cards that the cap has left without a quarantine.
  const std::set<std::string>& over_cap() const { return over_cap_; }

 private:
  using Key = ExclusionLedger::Key;

  absl::Status Commit(absl::Span<const v1::Exclusion> added, absl::Span<const Key> removed = {});
  void QuarantineFaulty();
  absl::Status RecordOverCap(const std::vector<std::string>& nodes, size_t cap);

  Store& store_;
  Fleet& fleet_;
  Room& room_;
  const bool shared_;
  ExclusionLedger ledger_;
  std::set<std::string> over_cap_;
  std::set<std::string> faulty_;  // The nodes that QuarantineFaulty has yet to see to.
  Timer faulty_timer_;
};

}  // namespace coord
