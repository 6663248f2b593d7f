#include <rapidcheck.h>

#include <set>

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

TEST(Summary, HasEveryFieldThatDoesNotGrowWithTheJob) {
  const std::string kept = R"(
      id: 1 run_id: 'r' user: 'u' state: JOB_STATE_FAILED spec {name: 'n'} command: 'c'
      directory: 'd' node_count: 2 world_size: 3 submitted_at {} ended_at {} stop {} exit_code: 4
      cause {} notes: 'n' tether: 't' attempt: 1 failed_attempts {} request_id: 'i')";
  auto job = Proto<v1::Job>(kept + " plan {} tasks {} variables {} node_steps: 's'");
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::Job::GetReflection()->ListFields(job, &fields);
  ASSERT_EQ(fields.size(), v1::Job::descriptor()->field_count()) << "add the new field here";
  EXPECT_EQ(Summary(job).SerializeAsString(), Proto<v1::Job>(kept).SerializeAsString());
  job.set_state(v1::JOB_STATE_DIAGNOSING);
  EXPECT_FALSE(Summary(job).has_exit_code());
}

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

TEST_F(Job, OneThatCanRestartGivesUpOnANodeThatStaysSilent) {
  job_ = Make("spec {max_restarts: 1}");
  for (const int node : {0, 1}) Report(node, "started: true");
  job_.SetSilent(1, true, kStart, absl::Seconds(15));
  job_.OnTime(kStart + seconds(14));
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_RUN);
  job_.OnTime(kStart + seconds(15));
  Exit(0, "exit_code: 143 signal: 15 stopped_ns: 9");
  EXPECT_THAT(cause(), HasSubstr("went silent: b"));
}

TEST_F(Job, LosingTheCoordinatorStopsNoJobThatCanRestart) {
  job_ = Make("spec {max_restarts: 1}");
  for (const int node : {0, 1}) Report(node, "started: true");
  for (const bool silent : {true, false}) {
    const JobMachine::Instant when = kStart + seconds(silent ? 0 : 1000);
    job_.SetSilent(0, silent, when, absl::Seconds(15));
    job_.OnTime(when + seconds(5));
    job_.SetSilent(1, silent, when + seconds(5), absl::Seconds(15));
    job_.OnTime(when + seconds(500));
  }
  EXPECT_EQ(job_.state(), v1::JOB_STATE_RUNNING);
}

TEST_F(Job, ItStallsOnlyWhenEveryNodeIsQuiet) {
  job_ = Make("spec {stall_timeout {seconds: 60}}");
  Report(0, "started: true quiet: true");
  Report(0, "started: true");
  Report(1, "started: true quiet: true");
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_RUN);
  // The node that did the printing has only just finished.
  Report(0, kSucceeded);
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_RUN);
  job_.OnTime(kStart + seconds(60));
  Exit(1, "exit_code: 143 stopped_ns: 9 activity {state: 'sleeping' waits_in: 'poll'}");
  EXPECT_EQ(job_.job().exit_code(), 124);
  EXPECT_THAT(cause(), HasSubstr("rank 0 on a had exited; rank 1 on b was sleeping in poll"));
}

// Nodes that obey their orders, behind a network that loses, repeats and reorders everything.
class LossyCluster {
 public:
  static constexpr int kNodes = 3;

  // Each node's rank exits by itself with its entry of `exit_codes`, unless it is stopped first.
  explicit LossyCluster(std::vector<uint32_t> exit_codes) : exit_codes_(std::move(exit_codes)) {}

  void Step(int action, int node, size_t pick) {
    const bool was_stopping = machine_.goal() != v1::TaskOrder::GOAL_RUN;
    const std::string before = machine_.job().SerializeAsString();
    const bool was_final = IsFinal(machine_.state());
    std::vector<v1::TaskStatus>& sent = sent_[node];
    if (action < 3) Advance(node, /*has_heard=*/pick % 2 == 0);
    if (action >= 3 && action < 7 && !sent.empty())
      machine_.OnTaskStatus(node, sent[pick % sent.size()], now_);
    if (action == 7) machine_.OnTime(now_ += seconds(pick % 4));
    if (action == 8 && !was_final) machine_ = JobMachine(machine_.job(), now_, {});
    if (action == 9 && pick % 4 == 0 && !was_final) {
      asked_to_stop_ = true;
      machine_.Stop("asked", /*kill=*/false, /*force=*/false);
    }
    if (action == 10 && machine_.job().tasks(node).started()) {
      for (const bool silent : {true, false})
        machine_.SetSilent(node, silent, now_, absl::Seconds(1));
      was_silent_ = true;
    }
    RC_ASSERT(!was_stopping || machine_.goal() != v1::TaskOrder::GOAL_RUN);
    RC_ASSERT(!was_final || machine_.job().SerializeAsString() == before);
  }

  // Each node reports its latest again when it reconnects, so the last word always arrives.
  void Heal() {
    for (int node = 0; node < kNodes; ++node) {
      while (sent_[node].empty() || !sent_[node].back().ended()) Advance(node, true);
      machine_.OnTaskStatus(node, sent_[node].back(), now_);
    }
  }

  void CheckEnd() const {
    const v1::Job& job = machine_.job();
    RC_ASSERT(IsFinal(job.state()));
    const bool all_well = failed_with_.empty() && !any_stopped_;
    if (job.state() == v1::JOB_STATE_SUCCEEDED) RC_ASSERT(all_well);
    if (job.state() == v1::JOB_STATE_STOPPED) RC_ASSERT(asked_to_stop_);
    if (job.state() == v1::JOB_STATE_FAILED) RC_ASSERT(failed_with_.contains(job.exit_code()));
    if (!asked_to_stop_ && !was_silent_)
      RC_ASSERT(job.state() == (all_well ? v1::JOB_STATE_SUCCEEDED : v1::JOB_STATE_FAILED));
  }

 private:
  // A task starts, its rank exits, and then it ends.
  void Advance(int node, bool has_heard) {
    v1::TaskStatus status = sent_[node].empty() ? v1::TaskStatus() : sent_[node].back();
    if (!status.started()) {
      status.set_started(true);
      status.add_ranks()->set_state(v1::RANK_STATE_RUNNING);
    } else if (v1::RankStatus& rank = *status.mutable_ranks(0);
               rank.state() == v1::RANK_STATE_RUNNING) {
      const bool stopped = has_heard && machine_.goal() != v1::TaskOrder::GOAL_RUN;
      rank.set_state(v1::RANK_STATE_EXITED);
      rank.set_exit_code(stopped ? 143 : exit_codes_[node]);
      rank.set_stopped_ns(stopped ? 1 : 0);
      any_stopped_ = any_stopped_ || stopped;
      if (!stopped && rank.exit_code() != 0) failed_with_.insert(rank.exit_code());
    } else {
      status.set_ended(true);
    }
    sent_[node].push_back(status);
  }

  const std::vector<uint32_t> exit_codes_;
  JobMachine::Instant now_;
  JobMachine machine_{
      Proto<v1::Job>("plan {nodes {name: 'a'} nodes {name: 'b'} nodes {name: 'c'}}"), now_, {}};
  std::vector<v1::TaskStatus> sent_[kNodes];
  std::set<uint32_t> failed_with_;
  bool any_stopped_ = false;
  bool asked_to_stop_ = false;
  bool was_silent_ = false;
};

TEST(JobMachine, EndsTrulyUnderLostRepeatedAndReorderedMessages) {
  EXPECT_TRUE(rc::check([] {
    const auto below = [](int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); };
    std::vector<uint32_t> exit_codes(LossyCluster::kNodes);
    for (uint32_t& code : exit_codes) code = below(4) == 0 ? 1 + below(100) : 0;
    LossyCluster cluster(exit_codes);
    for (int steps = below(80); steps > 0; --steps) {
      const int action = below(11);
      const int node = below(LossyCluster::kNodes);
      cluster.Step(action, node, below(12));
    }
    cluster.Heal();
    cluster.CheckEnd();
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
  open();  // As after a crash before ErasePayload.
  EXPECT_THAT(Must(ListDirectory(directory.path() + "/payloads")), testing::IsEmpty());

  job.set_state(v1::JOB_STATE_STOPPED);
  ASSERT_TRUE(store.UpdateJob(job).ok());
  EXPECT_EQ(Must(store.FindJob(job.id())).state(), v1::JOB_STATE_FAILED);
}

TEST(Store, ForgetsJobsInTheOrderOfTheirEnds) {
  const test::TempDir directory;
  Store store = Must(Store::Open(directory.path(), Store::Kind::kShared));
  store.set_jobs_kept(2);
  std::vector<v1::Job> jobs(4);
  for (v1::Job& job : jobs) {
    ASSERT_TRUE(store.AddJob(job, v1::Program()).ok());
    ASSERT_TRUE(store.Record("ann", "launch", absl::StrCat("job ", job.id()), "").ok());
  }
  for (const int index : {1, 2, 3, 0}) {
    jobs[index].set_state(v1::JOB_STATE_SUCCEEDED);
    ASSERT_TRUE(store.UpdateJob(jobs[index]).ok());
  }
  std::vector<std::string> kept;
  for (const v1::Job& job : Must(store.ListJobs(10))) kept.push_back(absl::StrCat(job.id()));
  const auto keep = [&](const Database::Row& row) { kept.push_back(row.Bytes(0)); };
  ASSERT_TRUE(store.database().Run("SELECT subject FROM events ORDER BY id", {}, keep).ok());
  EXPECT_THAT(kept, testing::ElementsAre("1", "4", "job 1", "job 4"));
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
