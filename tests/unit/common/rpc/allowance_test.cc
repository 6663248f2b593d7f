#include "common/rpc/allowance.h"

#include "tests/unit/support/support.h"

namespace coord::rpc {
namespace {

using ::coord::test::Failure;
using std::chrono::milliseconds;
using ::testing::HasSubstr;

// Makes calls that each take `work`, `interval` apart, and returns how many are let through.
int Admitted(Role role, int calls, milliseconds interval, milliseconds work) {
  Allowance::Instant now;
  Allowance allowance("ann", LimitsOf(role), now);
  int admitted = 0;
  for (int i = 0; i < calls; ++i, now += interval) {
    if (!allowance.OpenCall(now).ok()) continue;
    allowance.Charge(work);
    allowance.CloseCall(0);
    ++admitted;
  }
  return admitted;
}

TEST(Allowance, LetsHonestHeavyUseThrough) {
  EXPECT_EQ(Admitted(Role::kUser, 100'000, milliseconds(10), milliseconds(2)), 100'000);
  EXPECT_EQ(Admitted(Role::kToken, 10'000, milliseconds(0), milliseconds(10)), 10'000);
}

TEST(Allowance, HoldsAFloodToItsBurstAndRate) {
  EXPECT_NEAR(Admitted(Role::kUser, 100'000, milliseconds(1), milliseconds(0)), 10'000 + 500 * 100,
              2);
}

TEST(Allowance, LeavesHalfOfTheServerToOthers) {
  const int admitted = Admitted(Role::kUser, 10'000, milliseconds(100), milliseconds(99));
  EXPECT_NEAR(admitted, 100 + 5000, 2);
}

TEST(Allowance, GivesBackWhatAClosedCallHeld) {
  const Allowance::Instant now;
  Allowance allowance(
      "ann",
      {.request_bytes = 10, .open_calls = 2, .open_bytes = 15, .calls_per_second = 1, .burst = 3},
      now);
  ASSERT_TRUE(allowance.OpenCall(now).ok() && allowance.OpenCall(now).ok());
  EXPECT_THAT(Failure(allowance.OpenCall(now)), HasSubstr("ann has 2 calls open"));
  EXPECT_THAT(Failure(allowance.TakeRequest(11)), HasSubstr("over the limit of 10 B"));
  EXPECT_EQ(Failure(allowance.TakeRequest(10)), "OK");
  EXPECT_THAT(Failure(allowance.TakeRequest(6)), HasSubstr("limit of 15 B"));
  allowance.CloseCall(10);
  EXPECT_EQ(Failure(allowance.TakeRequest(6)), "OK");
  EXPECT_EQ(Failure(allowance.OpenCall(now)), "OK");
  allowance.CloseCall(6);
  EXPECT_THAT(Failure(allowance.OpenCall(now)), HasSubstr("try again in 1s"));
}

TEST(Identity, NeverHasAnEmptyName) {
  EXPECT_EQ(Identity::FromUri("coord://admin//abc/1").role, Role::kAnonymous);
  EXPECT_EQ(Identity::FromUri("coord://token/ann/abc/1").role, Role::kAnonymous);
  EXPECT_EQ(Identity::FromUri("coord://user/ann/abc/1").expires, absl::FromUnixSeconds(1));
  EXPECT_EQ(Identity::FromUri("coord://admin/ann/abc").role, Role::kAnonymous);
}

}  // namespace
}  // namespace coord::rpc
