#include "agent/executor/error_tail.h"

#include "tests/unit/support/support.h"

namespace coord::executor {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

TEST(ErrorTail, DatesATracebackFromItsHeading) {
  ErrorTail tail;
  tail.Append(1 * kSecond, "a warning\n[rank2]: Traceback (most recent call last):\n");
  tail.Append(2 * kSecond, "[rank2]: Value");
  tail.Append(3 * kSecond, "Error: bad\n");
  const v1::LastWords words = tail.LastWords(4 * kSecond);
  EXPECT_EQ(words.text(),
            "[rank2]: Traceback (most recent call last):\n[rank2]: ValueError: bad\n");
  EXPECT_EQ(words.error_ns(), kSecond);
  EXPECT_TRUE(tail.IsUnwinding(4 * kSecond));
  EXPECT_FALSE(tail.IsUnwinding(7 * kSecond));
}

TEST(ErrorTail, AnErrorThatWasSurvivedIsNoEvidence) {
  ErrorTail tail;
  tail.Append(kSecond, "Traceback (most recent call last):\nConnection reset by peer\n");
  EXPECT_TRUE(tail.LastWords(2 * kSecond).blames_peer());
  EXPECT_FALSE(tail.IsUnwinding(2 * kSecond));
  EXPECT_FALSE(tail.LastWords(100 * kSecond).blames_peer());
  EXPECT_EQ(tail.LastWords(100 * kSecond).error_ns(), 0);
}

TEST(ErrorTail, OrdinaryLoggingIsNoError) {
  ErrorTail tail;
  tail.Append(kSecond, "validation error: 0.3\n\r10%\r20%");
  EXPECT_EQ(tail.LastWords(kSecond).error_ns(), 0);
  EXPECT_EQ(tail.LastWords(kSecond).text(), "validation error: 0.3\n20%\n");
}

TEST(ErrorTail, SeesALostPeerBehindAStackTrace) {
  ErrorTail tail;
  tail.Append(kSecond, "ncclRemoteError: a remote process exited prematurely\n");
  for (int i = 0; i < 30; ++i) tail.Append(kSecond, absl::StrCat("frame #", i, ": c10::Error\n"));
  EXPECT_TRUE(tail.LastWords(kSecond).blames_peer());
}

TEST(ErrorTail, StaysSmall) {
  ErrorTail tail;
  tail.Append(kSecond, "Traceback (most recent call last):\n");
  for (int i = 0; i < 1000; ++i) tail.Append(kSecond, "  frame\n");
  tail.Append(kSecond, "RecursionError: " + std::string(5000, 'x'));
  const std::string text = tail.LastWords(kSecond).text();
  EXPECT_THAT(text, testing::StartsWith("Traceback (most recent call last):\n  ...\n  frame\n"));
  EXPECT_THAT(text, testing::HasSubstr("RecursionError"));
  EXPECT_LT(text.size(), 1000);
}

}  // namespace
}  // namespace coord::executor
