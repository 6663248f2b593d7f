#include "coordinator/fleet/node_clock.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>
#include <random>
#include <utility>

namespace coord {
namespace {

constexpr int64_t kMicrosecond = 1'000;
constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kSecond = 1'000'000'000;

// A coordinator and a node, with the true time in hand.
struct Hosts {
  ClockReading ours() const { return {now + our_wall, now + 900 * kSecond}; }
  ClockReading theirs() const { return {now + their_wall, now + their_uptime}; }
  ClockOffset offset() const { return clock.Offset(ours()); }

  void Send(int64_t delay) {
    v1::AgentMessage message;
    message.set_sent_ns(theirs().wall_ns);
    message.set_sent_uptime_ns(theirs().uptime_ns);
    if (trip) *message.mutable_round_trip() = *std::exchange(trip, std::nullopt);
    now += delay;
    clock.Observe(message, ours().uptime_ns);
  }

  // A heartbeat, its answer, and the message that reports on them.
  void Beat(int64_t there, int64_t back) {
    v1::RoundTrip next;
    next.set_asked_ns(theirs().uptime_ns);
    Send(there);
    next.set_answered_ns(ours().uptime_ns);
    now += back;
    next.set_returned_ns(theirs().uptime_ns);
    trip = next;
    Send(there);
  }

  int64_t now = 0;
  int64_t our_wall = 1'800'000'000 * kSecond;
  int64_t their_wall = our_wall;
  int64_t their_uptime = 7 * kSecond;
  std::optional<v1::RoundTrip> trip;
  NodeClock clock;
};

TEST(NodeClock, MeasuresAnOffsetFarBelowTheOneWayGuess) {
  Hosts hosts;
  hosts.their_wall += 700 * kMicrosecond;
  hosts.Beat(100 * kMicrosecond, 100 * kMicrosecond);
  EXPECT_EQ(hosts.offset().ns, -700 * kMicrosecond);
  EXPECT_EQ(hosts.offset().uncertainty_ns, 100 * kMicrosecond);
}

TEST(NodeClock, TrustsTheQuickestRoundTripUntilItIsOld) {
  Hosts hosts;
  hosts.their_wall -= kSecond;
  hosts.Beat(50 * kMicrosecond, 50 * kMicrosecond);
  hosts.Beat(3 * kMillisecond, kMillisecond);
  EXPECT_EQ(hosts.offset().ns, kSecond);
  hosts.now += 1000 * kSecond;
  hosts.Beat(3 * kMillisecond, kMillisecond);
  EXPECT_EQ(hosts.offset().ns, kSecond + kMillisecond);
}

TEST(NodeClock, FollowsAJumpOfEitherWallClock) {
  for (const int64_t jump : {5 * kSecond, -5 * kSecond}) {
    Hosts hosts;
    hosts.Beat(kMicrosecond, kMicrosecond);
    hosts.our_wall += jump;
    EXPECT_EQ(hosts.offset().ns, jump);
    hosts.their_wall += 3 * jump;
    hosts.Send(kSecond);
    EXPECT_EQ(hosts.offset().ns, -2 * jump);
  }
}

TEST(NodeClock, ForgetsQuickRoundTripsFromBeforeAPause) {
  Hosts hosts;
  hosts.Beat(kMicrosecond, kMicrosecond);
  hosts.their_uptime -= kSecond;
  hosts.their_wall -= kSecond;
  hosts.Beat(kMillisecond, kMillisecond);
  EXPECT_EQ(hosts.offset().ns, kSecond);
}

TEST(NodeClock, GoesByTheQuickestMessageUntilThereIsARoundTrip) {
  Hosts hosts;
  hosts.their_wall -= 60 * kSecond;
  for (const int64_t delay : {kSecond, kMillisecond, 2 * kSecond}) hosts.Send(delay);
  EXPECT_EQ(hosts.offset().ns, 60 * kSecond + kMillisecond);
}

TEST(NodeClock, HoldsTheTruthWithinItsUncertaintyAndLeavesClocksInStepAlone) {
  std::mt19937_64 dice(1);  // NOLINT(bugprone-random-generator-seed)
  const auto delay = [&dice] { return static_cast<int64_t>(dice() % (200 * kMillisecond)); };
  for (int i = 0; i < 200; ++i) {
    Hosts hosts;
    const int64_t truth = i % 2 == 0 ? 0 : delay() - 100 * kMillisecond;
    hosts.their_wall -= truth;
    for (int beat = 0; beat < 12; ++beat) {
      hosts.Beat(delay(), delay());
      const ClockOffset offset = hosts.offset();
      ASSERT_LE(std::abs(offset.ns - truth), offset.uncertainty_ns);
      ASSERT_TRUE(truth != 0 || offset.ns == 0);
    }
  }
}

}  // namespace
}  // namespace coord
