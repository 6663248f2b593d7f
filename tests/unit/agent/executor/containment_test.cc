#include "agent/executor/enclosure.h"
#include "agent/executor/limits.h"
#include "common/os/file.h"
#include "tests/unit/support/support.h"

namespace coord::executor {
namespace {

Limits OfAnn(absl::string_view text) {
  return ParseLimits(text, {.name = "ann", .uid = 1500, .gid = 100}, {100, 0});
}

TEST(Limits, AUserBeatsAGroupWhichBeatsEveryone) {
  Limits limits = OfAnn(
      "ann soft nofile 1\n@root - nofile 2\n* - nofile 3\nbob - nofile 4\n* hard cpu 1\n* hard cpu "
      "2");
  EXPECT_EQ(limits[RLIMIT_NOFILE].soft, 1U);
  EXPECT_EQ(limits[RLIMIT_NOFILE].hard, 2U);
  EXPECT_EQ(limits[RLIMIT_CPU].hard, 120U);
  EXPECT_EQ(limits[RLIMIT_CPU].soft, std::nullopt);
}

TEST(Limits, DomainsMayBeRangesOfIds) {
  for (const char* domain : {"1000:", "1000:1500", ":1500", "@100:200", "@:0"})
    EXPECT_EQ(OfAnn(absl::StrCat(domain, " - nproc 5")).size(), 1U) << domain;
  for (const char* domain : {"1501:", "0:999", ":1000", "@0:50", "%root", "@no-such-group"})
    EXPECT_EQ(OfAnn(absl::StrCat(domain, " - nproc 5")).size(), 0U) << domain;
}

TEST(Limits, ReadsAFileAsPeopleWriteIt) {
  Limits limits = OfAnn(
      "\xEF\xBB\xBF*\tSOFT  Stack 8192 # KiB\r\n\r\n#* - core 1\n* - as lots\n* - maxlogins 1\n"
      "* hard memlock unlimited\r\n");
  EXPECT_EQ(limits.size(), 2U);
  EXPECT_EQ(limits[RLIMIT_STACK].soft, 8 * kMiB);
  EXPECT_EQ(limits[RLIMIT_MEMLOCK].hard, RLIM_INFINITY);
  EXPECT_TRUE(OfAnn("* - nproc 5\nann -\n").empty());
}

// A plain directory stands in for a cgroup that has the memory controller.
TEST(Enclosure, GoesByTheJobsOwnCountWhereThereIsOne) {
  const test::TempDir task;
  ASSERT_TRUE(WriteFileDurably(task.path() + "/cgroup", task.path() + "\n").ok());
  const Enclosure enclosure(task.path());
  ASSERT_TRUE(WriteFileDurably(task.path() + "/memory.events", "oom 3\noom_kill 0\n").ok());
  EXPECT_EQ(enclosure.OutOfMemory(/*was_killed=*/true), "");
  ASSERT_TRUE(WriteFileDurably(task.path() + "/memory.events", "oom 3\noom_kill 2\n").ok());
  EXPECT_THAT(enclosure.OutOfMemory(/*was_killed=*/false),
              testing::EndsWith("2 processes of this job"));
}

}  // namespace
}  // namespace coord::executor
