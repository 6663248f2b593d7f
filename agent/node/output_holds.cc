#include "agent/node/output_holds.h"

#include <utility>

#include "agent/spool/output_log.h"

namespace coord::agent {
namespace {

constexpr std::chrono::seconds kFirstReaderWait(5);
constexpr std::chrono::seconds kReturnWait(30);

}  // namespace

void OutputHolds::AwaitFirstReader(const std::string& run_id) {
  v1::OutputQuery everything;
  everything.set_lossless(true);
  holds_[run_id] = {everything, Clock::now() + (cut_off_ ? kReturnWait : kFirstReaderWait)};
}

void OutputHolds::AwaitReturn(const std::string& run_id, const v1::OutputQuery& unreceived) {
  holds_[run_id] = {unreceived, Clock::now() + kReturnWait};
}

void OutputHolds::SetCutOff(bool cut_off) {
  if (std::exchange(cut_off_, cut_off) || !cut_off) return;
  DropExpired();
  for (auto& [run_id, hold] : holds_) hold.until = Clock::now() + kReturnWait;
}

void OutputHolds::DropExpired() {
  std::erase_if(holds_, [](const auto& item) { return item.second.until <= Clock::now(); });
}

uint64_t OutputHolds::NeededFrom(const std::string& run_id, uint32_t rank) const {
  const auto hold = holds_.find(run_id);
  return hold == holds_.end() ? UINT64_MAX : spool::NeededFrom(hold->second.unreceived, rank);
}

}  // namespace coord::agent
