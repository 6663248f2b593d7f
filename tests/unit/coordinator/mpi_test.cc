// What end-to-end tests cannot arrange: the order in which news reaches the coordinator.

#include "common/rpc/in_process.h"
#include "coordinator/job/job_machine.h"
#include "coordinator/run/fence_hub.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using test::Proto;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Two nodes with one rank each.
class MpiJob : public testing::Test {
 protected:
  static JobMachine Make(const std::string& spec = "") {
    return {Proto<v1::Job>("plan {nodes {name: 'a'} nodes {name: 'b'}} spec {frameworks: "
                           "FRAMEWORK_MPI " +
                           spec + "}"),
            {},
            absl::ZeroDuration()};
  }
  void Report(int node, const std::string& task, const std::string& rank) {
    const std::string text =
        absl::StrCat(task, " started: true ranks {rank: ", node, " ", rank, "}");
    job_.OnTaskStatus(node, Proto<v1::TaskStatus>(text), {});
  }
  void Exit(int node, const std::string& how) {
    Report(node, "ended: true", "state: RANK_STATE_EXITED " + how);
  }
  std::string cause() const { return job_.job().cause().summary(); }

  JobMachine job_ = Make();
};

TEST_F(MpiJob, ARankIsMissedOnlyOnceAnotherHasBegun) {
  Exit(1, "ended_ns: 1 mpi {}");
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_RUN);
  Report(0, "", "state: RANK_STATE_RUNNING mpi {inits: 1}");
  EXPECT_EQ(job_.goal(), v1::TaskOrder::GOAL_STOP_AFTER_FAILURE);
}

TEST_F(MpiJob, ARankIsMissedInASecondProgramToo) {
  Report(0, "", "state: RANK_STATE_RUNNING mpi {inits: 2 finalizes: 1}");
  Exit(1, "ended_ns: 1 mpi {inits: 1 finalizes: 1}");
  Exit(0, "exit_code: 143 stopped_ns: 2 ended_ns: 3 mpi {inits: 2 finalizes: 1}");
  EXPECT_EQ(cause(), "rank 1 on b exited without joining the other ranks in MPI_Init");
}

TEST_F(MpiJob, AnAbortThatWasReportedAfterItsExitStillComesFirst) {
  Exit(0, "exit_code: 1 ended_ns: 6 mpi {inits: 1}");
  Exit(1, "exit_code: 7 ended_ns: 5 mpi {inits: 1 aborted_ns: 9 abort_code: 7}");
  EXPECT_EQ(cause(), "rank 1 on b called MPI_Abort with code 7");
  EXPECT_EQ(job_.job().exit_code(), 7);
}

TEST_F(MpiJob, AnAbortAfterOurSignalIsOurDoing) {
  Exit(0, "exit_code: 1 ended_ns: 5 mpi {inits: 1} last_words {blames_peer: true}");
  Exit(1, "exit_code: 14 stopped_ns: 6 ended_ns: 8 mpi {inits: 1 aborted_ns: 7 abort_code: 14}");
  EXPECT_THAT(cause(), HasSubstr("rank 0 on a"));
}

TEST_F(MpiJob, NeedNotUseMpiIfThatIsOptional) {
  job_ = Make("mpi_optional: true");
  for (const int node : {0, 1}) Exit(node, "mpi {}");
  EXPECT_EQ(job_.state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_THAT(job_.job().notes(), ElementsAre(HasSubstr("MPI_Init")));
}

class Fences : public testing::Test {
 protected:
  Fences() {
    router_.Handle(rpc::kJoinFences, Role::kAnonymous,
                   [this](const Identity&, const v1::FencePiece& opening, rpc::FenceStream stream) {
                     hub_.Accept(std::stoi(opening.run_id()), std::move(stream));
                   });
    for (const int node : {0, 1}) Connect(node);
  }

  void Connect(int node) {
    streams_[node] = rpc::Open(channel_, rpc::kJoinFences);
    streams_[node].Listen({.message = [this, node](const v1::FencePiece& piece) {
      results_[node].push_back(absl::StrCat(piece.fence(), ":", piece.data(), piece.error()));
    }});
    Send(node, absl::StrCat("run_id: '", node, "'"));
  }

  // Returns when all that follows from it has happened.
  void Send(int node, const std::string& piece) {
    streams_[node].Send(Proto<v1::FencePiece>(piece));
    constexpr int kHops = 10;
    for (int hop = 0; hop < kHops; ++hop) {
      bool done = false;
      loop_.Post([&] { done = true; });
      loop_.RunUntil([&] { return done; });
    }
  }

  EventLoop loop_;
  const v1::Job job_ = Proto<v1::Job>("tasks {} tasks {}");
  FenceHub hub_{loop_, job_};
  rpc::Router router_;
  rpc::InProcessChannel channel_{loop_, router_, {}};
  rpc::FenceStream streams_[2];
  std::vector<std::string> results_[2];
};

TEST_F(Fences, ANodeThatMissedAResultGetsItAgain) {
  Send(0, "data: 'a' last: true");
  Send(1, "data: 'b' last: true");
  Send(1, "fence: 1 data: 'y' last: true");
  Connect(0);
  Send(0, "data: 'a' last: true");
  EXPECT_THAT(results_[0], ElementsAre("0:ab", "0:ab"));
  EXPECT_THAT(results_[1], ElementsAre("0:ab"));
}

TEST_F(Fences, AfterARestartThoseWhoHadPassedHelpTheRestThrough) {
  Send(1, "fence: 4 data: 'b' last: true passed: true");
  Send(1, "fence: 5 data: 'y' last: true");
  Send(0, "fence: 3 data: 'old' last: true passed: true");
  Send(0, "fence: 4 data: 'a' last: true");
  EXPECT_THAT(results_[1], IsEmpty());
  Send(0, "fence: 5 data: 'x' last: true");
  EXPECT_THAT(results_[0], ElementsAre("4:ba", "5:yx"));
  EXPECT_THAT(results_[1], ElementsAre("5:yx"));
}

TEST_F(Fences, APartCountsOnceHoweverOftenItsNodeReconnects) {
  Send(0, "data: 'torn'");
  for (int i = 0; i < 2; ++i) {
    Connect(0);
    Send(0, "data: 'a' last: true");
  }
  Send(1, "data: 'b' last: true");
  EXPECT_THAT(results_[0], ElementsAre("0:ab"));
}

}  // namespace
}  // namespace coord
