#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/health/exclusion.h"
#include "coordinator/fleet/fleet.h"

namespace coord {

class Room;
class Store;

// How many of `cards` may be quarantined without a person. More likely have one common cause.
size_t CardQuarantineCap(size_t cards);
size_t HostQuarantineCap(size_t hosts);

// The nodes and cards that new jobs are kept off. Each change is stored, with an event, before it
// shows in the `excluded` fields of the fleet's members.
//
// A card goes by its UUID, else its serial number and chip, else its slot. So an exclusion follows
// a card that is renumbered or moved, and leaves its replacement alone.
class Exclusions {
 public:
  using List = std::vector<v1::Exclusion>;

  // With `shared`, other coordinators change the store too.
  Exclusions(Store& store, Fleet& fleet, Room& room, bool shared)
      : store_(store), fleet_(fleet), room_(room), shared_(shared) {}

  // Takes up what is stored.
  absl::Status Open();

  // Of the card that has this index now, or else of the node. A second one changes nothing.
  // `actor` is a user, or kSystem. The caller caps how many it asks for.
  absl::Status Quarantine(const std::string& actor, const std::string& node,
                          std::optional<uint32_t> card, const std::string& reason);

  // Both return what they changed. Release lifts drains and quarantines alike, and forgives the
  // events that passive health has seen so far. A node's release leaves its cards as they are.
  absl::StatusOr<List> Drain(const std::string& actor, const v1::DrainRequest& request);
  absl::StatusOr<List> Release(const std::string& actor, const v1::DrainRequest& request);

  // `member` has a new topology: quarantines the cards that have faults, up to the cap.
  void OnDescribed(Fleet::Member& member);

  // The drains and quarantines, each with the place where its card is now.
  absl::StatusOr<List> All();

  // How many cards passive health may have in quarantine at a time.
  size_t Cap() const;
  // The nodes with faulty cards that the cap has left without a quarantine.
  const std::set<std::string>& over_cap() const { return over_cap_; }

 private:
  using Key = std::pair<std::string, v1::ExclusionKind>;

  absl::Status Load();
  absl::Status Commit(absl::Span<const v1::Exclusion> added, absl::Span<const Key> removed = {});
  // What is stored about `card`, or without one, about the node itself.
  std::vector<const v1::Exclusion*> Find(const std::string& node, const v1::Card* card) const;
  List QuarantinesDue(const Fleet::Member& member) const;
  std::string Judge(Fleet::Member& member, const v1::Card* card) const;
  void Apply(Fleet::Member& member) const;

  Store& store_;
  Fleet& fleet_;
  Room& room_;
  const bool shared_;
  std::map<Key, v1::Exclusion> stored_;
  std::set<std::string> over_cap_;
};

}  // namespace coord
