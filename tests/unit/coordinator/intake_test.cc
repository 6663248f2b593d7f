#include "coordinator/fleet/intake.h"

#include <gmock/gmock.h>

#include <deque>

namespace coord {
namespace {

using testing::ElementsAre;

// Five sources, of which two fill the window.
class TakingTurns : public testing::Test {
 protected:
  static constexpr size_t kBytes = Intake::kWindowBytes / 2;

  TakingTurns() {
    intake_.SetOpen(false);
    for (int source = 0; source < 5; ++source)
      turns_.emplace_back(intake_, [this, source] { asked_.push_back(source); }).Await(kBytes);
  }

  EventLoop loop_;
  std::vector<int> asked_;
  Intake intake_{loop_};
  std::deque<Intake::Turn> turns_;
};

TEST_F(TakingTurns, ASlowReaderGetsAWindowAtATimeFromEachSourceInTurn) {
  for (size_t round = 0; round < 3; ++round) {
    ASSERT_EQ(asked_.size(), 2 * round);
    intake_.SetOpen(true);
    intake_.SetOpen(false);
    for (const int source : {asked_.at(2 * round), asked_.at(2 * round + 1)})
      turns_[source].Await(kBytes);
  }
  EXPECT_THAT(asked_, ElementsAre(0, 1, 2, 3, 4, 0));
}

TEST_F(TakingTurns, AFastReaderWaitsForNothing) {
  intake_.SetOpen(true);
  turns_[1].Await(kBytes);
  turns_.pop_front();
  EXPECT_THAT(asked_, ElementsAre(0, 1, 2, 3));
}

TEST_F(TakingTurns, IdleSourcesMakeWay) {
  intake_.SetOpen(true);
  loop_.RunUntil([this] { return asked_.size() == 5; });
  EXPECT_THAT(asked_, ElementsAre(0, 1, 2, 3, 4));
}

}  // namespace
}  // namespace coord
