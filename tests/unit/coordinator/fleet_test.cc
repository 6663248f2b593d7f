#include "coordinator/fleet/fleet.h"

#include <gmock/gmock.h>

#include <deque>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "coordinator/fleet/pacer.h"
#include "coordinator/fleet/room.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using testing::ElementsAre;
using testing::SizeIs;

TEST(Fleet, WaitsLongerForANodeWhileACrowdArrives) {
  constexpr absl::Duration kTimeout = absl::Milliseconds(30);
  EventLoop loop;
  size_t lost_alone = 0;
  size_t lost_in_crowd = 0;
  Fleet alone(loop, kTimeout, {.lost = [&](const auto& nodes) { lost_alone = nodes.size(); }});
  Fleet crowd(loop, kTimeout, {.lost = [&](const auto& nodes) { lost_in_crowd = nodes.size(); }});
  constexpr size_t kNodes = 1000;
  alone.Add("n", "key");
  for (size_t i = 0; i < kNodes; ++i) crowd.Add(absl::StrCat("n", i), "key");
  loop.RunUntil([&] { return lost_alone > 0; });
  EXPECT_EQ(lost_in_crowd, 0);
  loop.RunUntil([&] { return lost_in_crowd > 0; });
  EXPECT_EQ(lost_in_crowd, kNodes);
}

TEST(Room, SlowRetriesLetOtherWorkInAndAllGetTheirTurn) {
  EventLoop loop;
  const test::TempDir directory;
  Store store = test::Must(Store::Open(directory.path(), Store::Kind::kShared));
  Fleet fleet(loop, absl::Hours(1), {});
  Room room(loop, store, fleet, "");
  std::string done;
  Timer other_work(loop, [&] { done += "."; });
  std::deque<Room::Waiter> waiters;
  for (const char* name : {"a", "b", "c"}) {
    waiters.emplace_back(room, [&, name] {
      absl::SleepFor(absl::Milliseconds(60));
      done += name;
      other_work.Start(absl::ZeroDuration());
      room.OnChanged();
    });
  }
  room.OnChanged();
  loop.RunUntil([&] { return done.size() >= 7; });
  EXPECT_THAT(done, testing::StartsWith("a.b.c.a"));
}

class Pacing : public testing::Test {
 protected:
  EventLoop loop_;
  size_t message_bytes_ = 1;
  std::vector<uint64_t> sent_;
  Pacer pacer_{loop_, [this](uint64_t receiver) {
                 sent_.push_back(receiver);
                 return message_bytes_;
               }};
};

TEST_F(Pacing, AFewAreServedAtOnceAndTheRestInLaterTurns) {
  std::vector<uint64_t> receivers(1000);
  std::iota(receivers.begin(), receivers.end(), 0);
  for (const uint64_t receiver : receivers) pacer_.Add(receiver);
  pacer_.Add(500);
  EXPECT_THAT(sent_, SizeIs(Pacer::kSendsPerTurn));
  loop_.RunUntil([this] { return sent_.size() > Pacer::kSendsPerTurn; });
  EXPECT_THAT(sent_, SizeIs(2 * Pacer::kSendsPerTurn));
  loop_.RunUntil([&] { return sent_.size() >= receivers.size(); });
  EXPECT_EQ(sent_, receivers);
}

TEST_F(Pacing, AFullWindowWaitsForRoomButNotForEver) {
  message_bytes_ = Pacer::kWindowBytes / 2;
  for (const uint64_t receiver : {0, 1, 2, 3}) pacer_.Add(receiver);
  EXPECT_THAT(sent_, ElementsAre(0, 1));
  pacer_.OnDrained(1);
  EXPECT_THAT(sent_, ElementsAre(0, 1, 2));
  loop_.RunUntil([this] { return sent_.size() > 3; });
  EXPECT_THAT(sent_, ElementsAre(0, 1, 2, 3));
}

}  // namespace
}  // namespace coord
