#include "coordinator/fleet/exclusion_ledger.h"

#include "common/health/exclusion.h"
#include "common/health/problem.h"
#include "common/log/log.h"
#include "common/os/clock.h"
#include "common/text/display.h"
#include "coordinator/store/store.h"

namespace coord {
namespace {

constexpr size_t kLongestReason = 500;

// What a card, or else its node, can go by. The best comes first.
std::vector<std::string> Subjects(const std::string& node, const v1::Card* card) {
  if (card == nullptr) return {"node " + node};
  std::vector<std::string> subjects;
  // The chips of one board share its serial number, and on some boards its bus id.
  const std::string chip = absl::StrCat(" chip ", card->ascend().chip_id());
  if (!card->uuid().empty()) subjects.push_back("uuid " + card->uuid());
  if (card->serial().find_first_not_of('0') != std::string::npos)
    subjects.push_back(absl::StrCat("serial ", card->serial(), chip));
  subjects.push_back(card->bus_id().empty()
                         ? absl::StrCat("slot ", node, " index ", card->index())
                         : absl::StrCat("slot ", node, " ", card->bus_id(), chip));
  return subjects;
}

const char* ActionOf(const v1::Exclusion& exclusion) {
  if (exclusion.kind() == v1::EXCLUSION_KIND_QUARANTINE) return "quarantine";
  return exclusion.kind() == v1::EXCLUSION_KIND_DRAIN ? "drain" : "undrain";
}

}  // namespace

v1::Exclusion MakeExclusion(v1::ExclusionKind kind, const std::string& actor,
                            const std::string& node, const v1::Card* card,
                            const std::string& reason) {
  v1::Exclusion exclusion;
  exclusion.set_kind(kind);
  exclusion.set_subject(Subjects(node, card).front());
  exclusion.set_node(node);
  if (card != nullptr) *exclusion.mutable_card() = IdentityOf(node, *card);
  exclusion.set_actor(actor);
  exclusion.set_since_ns(WallNanos());
  exclusion.set_reason(Abbreviated(Printable(reason), kLongestReason));
  return exclusion;
}

bool IsNameless(const v1::Card& card) {
  return !card.unusable().empty() && Subjects("", &card).size() == 1;
}

absl::Status ExclusionLedger::Load() {
  std::vector<v1::Exclusion> stored;
  bool intact = true;
  RETURN_IF_ERROR(
      store_.database().Run("SELECT exclusion FROM exclusions", {}, [&](const Database::Row& row) {
        intact = stored.emplace_back().ParseFromString(row.Bytes(0)) && intact;
      }));
  if (!intact) return absl::DataLossError("the store holds a damaged drain or quarantine");
  stored_.clear();
  made_on_.clear();
  for (const v1::Exclusion& one : stored) Remember(one);
  return absl::OkStatus();
}

void ExclusionLedger::Remember(const v1::Exclusion& exclusion) {
  const Key key(exclusion.subject(), exclusion.kind());
  stored_[key] = exclusion;
  made_on_[exclusion.node()].insert(key);
}

absl::Status ExclusionLedger::Write(absl::Span<const v1::Exclusion> added,
                                    absl::Span<const Key> removed) {
  Database& database = store_.database();
  RETURN_IF_ERROR(store_.Transaction([&]() -> absl::Status {
    for (const auto& [subject, kind] : removed) {
      RETURN_IF_ERROR(database.Run("DELETE FROM exclusions WHERE subject = ? AND kind = ?",
                                   {subject, int64_t{kind}}));
    }
    for (const v1::Exclusion& one : added) {
      RETURN_IF_ERROR(database.Run("REPLACE INTO exclusions VALUES (?, ?, ?)",
                                   {one.subject(), int64_t{one.kind()}, one.SerializeAsString()}));
      const std::string detail =
          one.has_card()
              ? absl::StrCat(one.reason(), one.reason().empty() ? "(" : " (", one.subject(), ")")
              : one.reason();
      RETURN_IF_ERROR(store_.Record(one.actor(), ActionOf(one), PlaceOf(one), detail));
    }
    return absl::OkStatus();
  }));
  for (const Key& key : removed) stored_.erase(key);
  for (const v1::Exclusion& one : added) {
    LogInfo(ActionOf(one), " of ", PlaceOf(one), " by ", one.actor(), ": ", one.reason());
    Remember(one);
  }
  return absl::OkStatus();
}

std::vector<const v1::Exclusion*> ExclusionLedger::Find(const std::string& node,
                                                        const v1::Card* card) const {
  std::vector<const v1::Exclusion*> found;
  if (stored_.empty()) return found;
  const std::vector<std::string> subjects = Subjects(node, card);
  // A nameless card is taken for the last one that was in its slot.
  if (card != nullptr && IsNameless(*card) && made_on_.contains(node)) {
    for (const Key& key : made_on_.at(node)) {
      if (!stored_.contains(key)) continue;
      const v1::Exclusion& one = stored_.at(key);
      if (one.node() == node && !card->bus_id().empty() && one.card().bus_id() == card->bus_id() &&
          !key.first.starts_with("slot ")) {
        found.push_back(&one);
      }
    }
  }
  for (const std::string& subject : subjects) {
    for (auto next = stored_.lower_bound({subject, v1::EXCLUSION_KIND_QUARANTINE});
         next != stored_.end() && next->first.first == subject; ++next) {
      found.push_back(&next->second);
    }
  }
  return found;
}

}  // namespace coord
