#include "agent/node/hardware_view.h"

#include <unistd.h>

#include <algorithm>

namespace coord::agent {

void HardwareView::Update(v1::Topology topology,
                          std::chrono::steady_clock::time_point sampled_since) {
  // A card that was once ours has not become someone else's. It has a fault.
  for (v1::Card& card : *topology.mutable_cards()) {
    if (own_bus_ids_.contains(card.bus_id())) card.set_withheld(false);
    if (!card.withheld() && !card.bus_id().empty()) own_bus_ids_.insert(card.bus_id());
  }
  sample_ = std::move(topology);
  sampled_since_ = sampled_since;
}

bool HardwareView::Release(absl::Span<const uint32_t> cards) {
  for (const uint32_t card : cards) released_at_[card] = std::chrono::steady_clock::now();
  return sample_ && std::ranges::any_of(sample_->cards(), [](const v1::Card& card) {
           return !card.processes().empty();
         });
}

std::optional<v1::Topology> HardwareView::Current() const {
  std::optional<v1::Topology> topology = sample_;
  if (!topology) return topology;
  for (v1::Card& card : *topology->mutable_cards()) {
    // Only on these cards: in a container, a foreign process is just as invisible as a dead one.
    const auto released = released_at_.find(card.index());
    if (released == released_at_.end() || released->second < sampled_since_) continue;
    auto& processes = *card.mutable_processes();
    const auto gone = [](const v1::CardProcess& process) {
      return getsid(static_cast<pid_t>(process.pid())) < 0;
    };
    processes.erase(std::remove_if(processes.begin(), processes.end(), gone), processes.end());
  }
  return topology;
}

}  // namespace coord::agent
