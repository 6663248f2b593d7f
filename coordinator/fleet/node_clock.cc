#include "coordinator/fleet/node_clock.h"

#include <algorithm>
#include <cstdlib>

namespace coord {
namespace {

constexpr size_t kSamplesKept = 8;
// As NTP assumes of two clocks.
constexpr int64_t kDriftPerMillion = 15;
// How long a message is taken to have been on its way at most, until there is a round trip.
constexpr int64_t kUsualDelayNs = 50'000'000;
// No clock says more, and sums of a few such times do not overflow.
constexpr int64_t kLongestUptimeNs = int64_t{1} << 60;

bool IsUptime(int64_t ns) { return ns > 0 && ns < kLongestUptimeNs; }

}  // namespace

int64_t NodeClock::Sample::ErrorAt(int64_t uptime_ns) const {
  return error_ns + (uptime_ns - taken_ns) / 1'000'000 * kDriftPerMillion;
}

void NodeClock::Observe(const v1::AgentMessage& message, int64_t uptime_ns) {
  if (!IsUptime(message.sent_uptime_ns()) || message.sent_ns() < 0) return;
  node_boot_ns_ = message.sent_ns() - message.sent_uptime_ns();

  const v1::RoundTrip& trip = message.round_trip();
  if (IsUptime(trip.asked_ns()) && IsUptime(trip.answered_ns()) && IsUptime(trip.returned_ns()) &&
      trip.asked_ns() <= trip.returned_ns()) {
    const int64_t half = (trip.returned_ns() - trip.asked_ns() + 1) / 2;
    const Sample fresh{trip.answered_ns() - trip.asked_ns() - half, half, trip.answered_ns()};
    // What it contradicts is from before a virtual machine was paused, or a clock ran wild.
    std::erase_if(samples_, [&](const Sample& old) {
      return guessed_ || std::abs(old.lead_ns - fresh.lead_ns) > old.ErrorAt(uptime_ns) + half;
    });
    if (samples_.size() == kSamplesKept) samples_.erase(samples_.begin());
    samples_.push_back(fresh);
    guessed_ = false;
    return;
  }
  const Sample guess{uptime_ns - message.sent_uptime_ns(), kUsualDelayNs, uptime_ns};
  if (samples_.empty() || (guessed_ && guess.lead_ns < samples_[0].lead_ns)) {
    samples_ = {guess};
    guessed_ = true;
  }
}

ClockOffset NodeClock::Offset(ClockReading now) const {
  if (samples_.empty()) return {};
  const auto error = [&now](const Sample& sample) { return sample.ErrorAt(now.uptime_ns); };
  const Sample best = std::ranges::min(samples_, {}, error);
  const int64_t offset = now.wall_ns - now.uptime_ns - node_boot_ns_ + best.lead_ns;
  if (std::abs(offset) <= error(best)) return {0, error(best) + std::abs(offset)};
  return {offset, error(best)};
}

}  // namespace coord
