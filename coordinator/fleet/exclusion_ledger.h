#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "coord/v1/hardware.pb.h"
#include "coord/v1/health.pb.h"

namespace coord {

class Store;

// Of `card`, or without one, of the node itself.
v1::Exclusion MakeExclusion(v1::ExclusionKind kind, const std::string& actor,
                            const std::string& node, const v1::Card* card,
                            const std::string& reason);

// Its driver does not answer for it, so it cannot say who it is.
bool IsNameless(const v1::Card& card);

// The stored drains, quarantines and releases.
//
// A card goes by its UUID, else its serial number and chip, else its slot. So an exclusion follows
// a card that is renumbered or moved, and leaves its replacement alone.
class ExclusionLedger {
 public:
  using Key = std::pair<std::string, v1::ExclusionKind>;  // The string is the subject.

  explicit ExclusionLedger(Store& store) : store_(store) {}

  absl::Status Load();
  // In one transaction, with an event for each that is added.
  absl::Status Write(absl::Span<const v1::Exclusion> added, absl::Span<const Key> removed);

  // What is stored about `card`, or without one, about the node itself.
  std::vector<const v1::Exclusion*> Find(const std::string& node, const v1::Card* card) const;
  const std::map<Key, v1::Exclusion>& entries() const { return stored_; }

 private:
  void Remember(const v1::Exclusion& exclusion);

  Store& store_;
  std::map<Key, v1::Exclusion> stored_;
  std::map<std::string, std::set<Key>> made_on_;  // By node. Some may since have gone or moved.
};

}  // namespace coord
