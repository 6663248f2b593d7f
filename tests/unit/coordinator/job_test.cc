#include <rapidcheck.h>

#include "common/os/file.h"
#include "coordinator/job/job_machine.h"
#include "coordinator/store/store.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using std::chrono::seconds;
using test::Must;
using test::Proto;
using testing::HasSubstr;

constexpr JobMachine::Instant kStart;
constexpr char kSucceeded[] = "started: true ended: true ranks {state: RANK_STATE_EXITED}";

// Two nodes, a and b.
class Job : public testing::Test {
 protected:
  static JobMachine Make(const std::string& more = "", absl::Duration age = absl::ZeroDuration()) {
    return {Proto<v1::Job>("plan {nodes {name: 'a'} nodes {name: 'b'}}" + more), kStart, age};
  }
  void Report(int node, const std::string& status) {
    job_.OnTaskStatus(node, Proto<v1::TaskStatus>(status), kStart);
  }
  // The node's one rank has the node's number.
  void Exit(int node, const std::string& how) {
    Report(node, absl::StrCat("started: true ended: true ranks {state: RANK_STATE_EXITED rank: ",
                              node, " ", how, "}"));
  }
  std::string cause() const { return job_.job().cause().summary(); }

  JobMachine job_ = Make();
};

TEST_F(Job, RunsOnceAllHaveStartedAndSucceedsOnceAllHaveEnded) {
  Report(0, kSucceeded);
  EXPECT_EQ(job_.state(), v1::JOB_STATE_STARTING);
  Report(1, "started: true");
  EXPECT_EQ(job_.state(), v1::JOB_STATE_RUNNING);
  Report(1, kSucceeded);
  EXPECT_EQ(job_.state(), v1::JOB_STATE_SUCCEEDED);
}

TEST_F(Job, AFailureStopsTheRestAtOnce) {
  Exit(1, "exit_code: 7 ended_ns: 5");
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_STOP_AFTER_FAILURE);
  Exit(0, "exit_code: 1 stopped_ns: 6 ended_ns: 7 last_words {error_ns: 1}");
  EXPECT_EQ(job_.job().exit_code(), 7);
  EXPECT_EQ(cause(), "rank 1 on b exited with status 7");
}

TEST_F(Job, ALostConnectionWaitsBrieflyForItsCulprit) {
  Exit(0, "exit_code: 1 ended_ns: 5 last_words {error_ns: 4 blames_peer: true}");
  EXPECT_EQ(job_.deadline(), kStart + seconds(5));
  job_.OnTime(kStart + seconds(4));
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_RUN);
  job_.OnTime(kStart + seconds(5));
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_STOP_AFTER_FAILURE);
  Exit(1,
       "exit_code: 143 signal: 15 stopped_ns: 9 ended_ns: 10 "
       "last_words {error_ns: 2 text: 'Traceback (most recent call last):'}");
  EXPECT_THAT(cause(), HasSubstr("rank 1 on b reported an error"));
}

TEST_F(Job, ACrashIsARanksOwnFailureWhateverItSaidBefore) {
  Exit(0, "exit_code: 139 signal: 11 ended_ns: 5 last_words {error_ns: 4 blames_peer: true}");
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_STOP_AFTER_FAILURE);
  Exit(1, "exit_code: 143 signal: 15 stopped_ns: 9");
  EXPECT_EQ(cause(), "rank 0 on a was killed by signal 11 (Segmentation fault)");
}

TEST_F(Job, ATracebackBeatsABareStatusOfTheSameInstant) {
  Exit(0, "exit_code: 9 ended_ns: 1000");
  Exit(1, "exit_code: 1 ended_ns: 9000 last_words {error_ns: 2000}");
  EXPECT_EQ(job_.job().exit_code(), 1);
}

TEST_F(Job, ARankThatLeftEarlyIsPointedOut) {
  Exit(1, "ended_ns: 1");
  Exit(0, "exit_code: 1 ended_ns: 5 last_words {error_ns: 4 blames_peer: true}");
  EXPECT_EQ(job_.state(), v1::JOB_STATE_FAILED);
  EXPECT_THAT(cause(), HasSubstr("rank 1 had exited with status 0"));
}

TEST_F(Job, ASilentNodeIsBlamedOnlyOnceItsPeersFail) {
  Report(0, "started: true");
  Report(1, "started: true");
  job_.SetSilent(1, true, kStart, absl::Seconds(15));
  EXPECT_EQ(job_.state(), v1::JOB_STATE_RUNNING);
  Exit(0, "exit_code: 1 last_words {error_ns: 4 blames_peer: true}");
  job_.OnTime(kStart + seconds(5));
  EXPECT_EQ(job_.job().exit_code(), 125);
  EXPECT_THAT(cause(), HasSubstr("went silent: b"));
}

TEST_F(Job, OnlyForceEndsALostJob) {
  for (const int node : {0, 1}) {
    Report(node, "started: true");
    job_.SetSilent(node, true, kStart, absl::Seconds(15));
  }
  job_.Stop("asked", /*kill=*/false, /*force=*/false);
  EXPECT_EQ(job_.state(), v1::JOB_STATE_LOST);
  job_.Stop("asked", /*kill=*/false, /*force=*/true);
  EXPECT_EQ(job_.state(), v1::JOB_STATE_STOPPED);
}

TEST_F(Job, TheTimeoutCountsFromSubmissionAcrossARestart) {
  EXPECT_EQ(Make("spec {timeout {seconds: 60}}", absl::Seconds(45)).deadline(),
            kStart + seconds(15));
}

TEST_F(Job, RepeatedAndStaleReportsChangeNothing) {
  EXPECT_TRUE(rc::check([this](const std::vector<std::pair<bool, bool>>& noise) {
    job_ = Make();
    const auto report = [this](int node, bool final) {
      final ? Exit(node, node == 1 ? "exit_code: 7" : "") : Report(node, "started: true");
    };
    for (const auto& [node, final] : noise) report(node ? 1 : 0, final);
    for (const int node : {0, 1}) report(node, true);
    RC_ASSERT(job_.state() == v1::JOB_STATE_FAILED && job_.job().exit_code() == 7U);
  }));
}

TEST(Store, KeepsAPayloadOnlyWhileItsJobIsActive) {
  const test::TempDir directory;
  const auto open = [&] { return Must(Store::Open(directory.path(), Store::Kind::kCluster)); };
  v1::Job job;
  ASSERT_TRUE(open().AddJob(job, Proto<v1::Program>("arguments: 'secret'")).ok());
  ASSERT_TRUE(WriteFileDurably(directory.path() + "/payloads/stray", "x").ok());

  Store store = open();
  v1::Program program;
  ASSERT_TRUE(store.ReadPayload(Must(store.ActiveJobs()).at(0), program).ok());
  EXPECT_EQ(program.arguments(0), "secret");
  job.set_state(v1::JOB_STATE_FAILED);
  ASSERT_TRUE(store.UpdateJob(job).ok());
  EXPECT_THAT(Must(ListDirectory(directory.path() + "/payloads")), testing::IsEmpty());

  job.set_state(v1::JOB_STATE_STOPPED);
  ASSERT_TRUE(store.UpdateJob(job).ok());
  EXPECT_EQ(Must(store.FindJob(job.id())).state(), v1::JOB_STATE_FAILED);
}

TEST(Store, RefusesANewerFormat) {
  const test::TempDir directory;
  ASSERT_TRUE(
      Must(Database::Open(directory.path() + "/coord.db")).Run("PRAGMA user_version = 99").ok());
  EXPECT_THAT(test::Failure(Store::Open(directory.path(), Store::Kind::kCluster)),
              HasSubstr("format 99"));
}

}  // namespace
}  // namespace coord
