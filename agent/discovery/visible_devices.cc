#include "agent/discovery/visible_devices.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"

namespace coord::discovery {
namespace {

// The cards that `item` may mean: by CUDA's ordinal or a UUID's beginning, or by logical id.
std::vector<const v1::Card*> Candidates(absl::string_view item, const v1::Topology& picture) {
  uint32_t number = 0;
  const bool numeric = absl::SimpleAtoi(item, &number);
  std::vector<const v1::Card*> cards;
  uint32_t ordinal = 0;
  for (const v1::Card& card : picture.cards()) {
    if (card.withheld()) continue;  // The runtime does not count what it may not open.
    const uint32_t id = card.ascend().has_logical_id() ? card.ascend().logical_id() : ordinal;
    ++ordinal;
    if (numeric ? id == number
                : absl::StartsWith(item, "GPU-") && absl::StartsWithIgnoreCase(card.uuid(), item)) {
      cards.push_back(&card);
    }
  }
  return cards;
}

}  // namespace

void WithholdHiddenCards(const Environment& environment, v1::Topology& picture) {
  if (picture.cards().empty()) return;
  const bool ascend = picture.cards(0).vendor() == v1::VENDOR_ASCEND;
  const char* variable = ascend ? "ASCEND_RT_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
  const std::optional<std::string> value = Lookup(environment, variable);
  if (!value) return;

  std::set<const v1::Card*> visible;
  const std::string list = ascend ? value->substr(0, value->find(' ')) : *value;
  for (const absl::string_view item : absl::StrSplit(list, ',')) {
    const std::vector<const v1::Card*> cards =
        Candidates(absl::StripAsciiWhitespace(item), picture);
    if (cards.size() == 1) {
      visible.insert(cards[0]);
    } else if (!cards.empty() || !absl::StartsWith(item, "GPU-")) {
      break;  // An unmatched UUID may be that of a card that cannot be read just now.
    }
  }
  for (v1::Card& card : *picture.mutable_cards()) {
    if (visible.contains(&card) || card.withheld()) continue;
    card.set_withheld(true);
    card.set_unusable(absl::StrCat("hidden by ", variable, "=", ShellWord(*value)));
  }
}

}  // namespace coord::discovery
