#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>

#include "agent/executor/pmi_process.h"
#include "agent/executor/preparation.h"
#include "agent/executor/rank_output.h"
#include "agent/executor/rank_process.h"
#include "agent/executor/scratch.h"
#include "agent/spool/status_journal.h"
#include "common/loop/event_loop.h"
#include "coord/v1/executor.pb.h"

namespace coord::executor {

// Runs one task: starts its ranks, keeps their output and status in the spool, and ends every
// process that they leave. It stops them only when ordered to.
class Executor {
 public:
  // `upload` is invalid if the task has none.
  Executor(EventLoop& loop, v1::ExecutorInput input, Fd upload);

  // Returns once no descendant is left and the final status is on disk.
  void Run();

 private:
  enum class Phase { kRunning, kTerminating, kKilling };
  struct Rank {
    Rank(v1::RankStatus& status, EventLoop& loop, spool::OutputWriter log,
         std::function<void(const absl::Status&)> written)
        : status(status), output(loop, std::move(log), std::move(written)) {}
    bool running() const { return status.state() == v1::RANK_STATE_RUNNING; }

    v1::RankStatus& status;
    RankOutput output;
    int64_t last_output_ns = 0;
    bool spared = false;  // Its TERM was put off, and its KILL with it.
  };

  absl::Status Begin();
  void OnPrepared(int wait_status);
  absl::Status WireUp();
  absl::Status StartRanks();
  void FailIf(const absl::Status& failure);
  absl::Status AddRank(v1::Task::Rank plan);
  void NoteStartedRanks();
  void OnOutput(Rank& rank, const absl::Status& written);
  void OnSignOfLife();
  void OnQuiet();
  void OnOrders();
  void SetOutputPaused(bool paused);
  void ResumeIfAgentIsGone();
  void OnUnwindTimeUp();
  void OnGraceTimeUp();
  bool AnySparedRankRuns() const;
  void StopLeftovers();
  void Reap();
  void OnRankExit(size_t local_rank, int wait_status);
  void Enter(Phase phase);
  void SignalDescendants();
  void PublishSoon(bool urgent);
  void Publish();

  EventLoop& loop_;
  v1::ExecutorInput input_;
  Fd upload_;
  const std::string& directory_ = input_.directory();
  const v1::Task& task_ = input_.task();
  v1::TaskStatus status_;
  spool::StatusWriter journal_{directory_, static_cast<size_t>(task_.ranks_size())};
  Phase phase_ = Phase::kRunning;
  // While set, a rank that had just printed a traceback at this time is spared the TERM.
  std::optional<int64_t> failure_ns_;
  bool grace_is_over_ = false;  // But for the ranks that were spared.
  bool childless_ = false;
  bool output_failed_ = false;
  bool output_paused_ = false;
  std::set<pid_t> terminated_;  // Signal targets that have had their one SIGTERM.

  const Enclosure enclosure_{directory_};
  std::optional<Scratch> scratch_;
  std::optional<RankStarter> starter_;
  Preparation preparation_{loop_};
  std::optional<PmiProcess> pmi_;
  std::deque<Rank> ranks_;
  Timer publish_timer_{loop_, [this] { Publish(); }};
  Timer starting_timer_{loop_, [this] { NoteStartedRanks(); }};
  Timer linger_timer_{loop_, [this] { StopLeftovers(); }};
  Timer unwind_timer_{loop_, [this] { OnUnwindTimeUp(); }};
  Timer orphan_check_timer_{loop_, [this] { ResumeIfAgentIsGone(); }};
  Timer grace_timer_{loop_, [this] { OnGraceTimeUp(); }};
  Timer late_grace_timer_{loop_, [this] { Enter(Phase::kKilling); }};
  Timer quiet_timer_{loop_, [this] { OnQuiet(); }};
  ReadWatch orders_;
};

}  // namespace coord::executor
