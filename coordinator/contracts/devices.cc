#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "coordinator/contracts/contract.h"

namespace coord {
namespace {

// The variables that make just `cards` visible, numbered from 0 in their order.
std::vector<std::pair<const char*, std::string>> Visibility(
    v1::Vendor vendor, absl::Span<const v1::Card* const> cards) {
  const auto list = [cards](auto id_of) {
    return absl::StrJoin(cards, ",", [&](std::string* text, const v1::Card* card) {
      absl::StrAppend(text, id_of(*card));
    });
  };
  // By UUID, because CUDA numbers cards differently from NVML.
  if (vendor == v1::VENDOR_NVIDIA) {
    return {{"CUDA_VISIBLE_DEVICES", list([](const v1::Card& card) { return card.uuid(); })}};
  }
  if (vendor != v1::VENDOR_ASCEND) return {};
  return {{"ASCEND_RT_VISIBLE_DEVICES",
           list([](const v1::Card& card) { return card.ascend().logical_id(); })},
          {"ASCEND_VISIBLE_DEVICES", list([](const v1::Card& card) { return card.index(); })}};
}

}  // namespace

void DeviceContract(TaskDraft& draft) {
  const v1::NodePlan& node = draft.node;
  const absl::Span<const v1::Card* const> cards(node.cards().data(), node.cards().size());
  const size_t per_rank = cards.size() / node.ranks_size();
  // Scripts select device LOCAL_RANK, and NCCL connects only cards that it can see, so ranks with
  // one card each all see the same list. Ranks with no card see none.
  if (draft.job.spec().no_cards()) {
    // Whose cards the node has may not even be known.
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES"})
      draft.Set(name, "");
  } else if (per_rank <= 1) {
    for (const auto& [name, value] : Visibility(node.vendor(), cards)) draft.Set(name, value);
  }
  for (int local = 0; per_rank > 0 && local < node.ranks_size(); ++local) {
    if (per_rank > 1) {
      for (const auto& [name, value] :
           Visibility(node.vendor(), cards.subspan(local * per_rank, per_rank))) {
        draft.SetFor(local, name, value);
      }
    }
    draft.SetFor(local, "COORD_CARDS", absl::StrJoin(node.ranks(local).cards(), ","));
    if (node.vendor() == v1::VENDOR_ASCEND)
      draft.SetFor(local, "ASCEND_DEVICE_ID", per_rank > 1 ? 0 : local);
  }
}

}  // namespace coord
