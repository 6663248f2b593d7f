#include <csignal>

#include "common/job/conventions.h"
#include "common/os/host.h"
#include "common/os/process.h"
#include "common/text/display.h"
#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"
#include "coordctl/commands/output_options.h"
#include "coordctl/commands/remote_options.h"
#include "coordctl/output/console.h"
#include "coordctl/request/job_options.h"
#include "coordctl/session/job_watcher.h"

namespace coord::cli {
namespace {

// Nothing tells a lone coordctl that another has let go of its cards.
constexpr absl::Duration kLocalWaitInterval = absl::Seconds(1);
// Each try starts the agents afresh.
constexpr absl::Duration kRemoteWaitInterval = absl::Seconds(5);

std::string DescribeDryRun(const v1::LaunchResponse& response) {
  const v1::Job& job = response.job();
  std::string text = absl::StrCat(Count(job.world_size(), "rank"), " on ",
                                  Count(job.node_count(), "node"), ", as ", job.user(), " in ",
                                  job.directory(), ": ", job.command(), "\n\n", DescribeRanks(job));
  if (!job.plan().left_out().empty()) text += "\nLeft out:\n";
  for (const std::string& reason : job.plan().left_out())
    absl::StrAppend(&text, "  ", Printable(reason), "\n");
  text += DescribeNodeSteps(job);
  absl::StrAppend(&text, "\nEvery rank gets:\n", DescribeVariables(response.common_variables()));
  for (const v1::RankEnvironment& rank : response.ranks()) {
    if (rank.variables().empty()) continue;
    absl::StrAppend(&text, "\nRank ", rank.rank(), " on ", rank.node(), " also gets:\n",
                    DescribeVariables(rank.variables()));
  }
  return text;
}

class Launch : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    job_options_.Declare(flags);
    remote_options_.Declare(flags);
    flags.Switch("--wait", "Wait for room instead of failing", wait_);
    flags.Switch("-d,--detach", "Print the job's id and leave it running", detach_);
    flags.Switch("--dry-run", "Print the plan and every rank's variables, and run nothing",
                 dry_run_);
    output_options_.Declare(flags, "--show-ranks");
    context.DeclareFormat(flags);
    flags.SetFooter(
        "Ctrl-C stops the job, and a second one kills it. The exit status is that of the rank "
        "that\n"
        "failed first; 124 after --timeout, 125 for coord's own errors, 126 or 127 if COMMAND\n"
        "cannot be run or found.\n\n"
        "Examples:\n"
        "  coordctl launch --ranks-per-node 4 -- python3 train.py\n"
        "  coordctl launch --ssh --hostfile hosts -- python3 train.py\n"
        "  coordctl launch --hosts 'gpu[01-08]' --upload . --detach -- python3 train.py");
  }

  absl::StatusOr<int> Run(Context& context) override {
    Session& session = context.session;
    const std::vector<std::string> environment = CurrentEnvironment();
    RETURN_IF_ERROR(remote_options_.Configure(session, context.connection));
    if (detach_ && session.local()) {
      return absl::InvalidArgumentError(
          "--detach needs a cluster: without one, a job ends when coordctl does");
    }
    if (detach_ && output_options_.has_log()) {
      return absl::InvalidArgumentError(
          "--log cannot go with --detach; use coordctl logs -f --log");
    }
    const bool stays_on_this_host = session.local() && !remote_options_.remote();
    ASSIGN_OR_RETURN(v1::LaunchRequest request,
                     job_options_.MakeRequest(environment, stays_on_this_host));
    request.set_dry_run(dry_run_);
    if (!session.local()) request.set_request_id(RandomHex(16));
    ASSIGN_OR_RETURN(printer_, output_options_.OpenPrinter(
                                   session.loop(), context.json ? STDERR_FILENO : STDOUT_FILENO));
    RETURN_IF_ERROR(Connect(session, request));

    // From here on, a signal must not leave behind a job that no one knows of.
    const SignalWatch interrupt(session.loop(), SIGINT, [this] { OnSignal(SIGINT); });
    const SignalWatch terminate(session.loop(), SIGTERM, [this] { OnSignal(SIGTERM); });
    const absl::StatusOr<v1::LaunchResponse> response = Submit(session, std::move(request));
    if (!response.ok() && signals_ > 0) return kExitSignalBase + last_signal_;
    RETURN_IF_ERROR(response.status());
    for (const std::string& warning : response->warnings()) Say(warning);
    if (dry_run_) return context.Report(*response, [&] { return DescribeDryRun(*response); });
    const v1::Job& job = response->job();
    if (detach_ && signals_ == 0)
      return context.Report(job, [&] { return absl::StrCat(job.id(), "\n"); });
    if (!stays_on_this_host) {
      printer_->Notice(absl::StrCat("job ", job.id(), ": ", Count(job.world_size(), "rank"), " on ",
                                    Count(job.node_count(), "node")));
    }
    return Attend(context, job);
  }

 private:
  absl::Status Connect(Session& session, v1::LaunchRequest& request) const {
    const bool binds = request.spec().bind() != v1::BIND_MODE_UNSPECIFIED &&
                       request.spec().bind() != v1::BIND_MODE_NONE;
    Purpose purpose{.hardware = binds ? Purpose::Hardware::kAll : Purpose::Hardware::kIfCards,
                    .launches = !dry_run_};
    // A job that wants no cards does not wait for their driver.
    if (request.spec().no_cards() && !binds) purpose.hardware = Purpose::Hardware::kNone;
    if (session.local()) {
      ASSIGN_OR_RETURN(purpose.remote, remote_options_.Resolve(request));
    }
    return session.Connect(purpose);
  }

  absl::StatusOr<v1::LaunchResponse> Submit(Session& session, v1::LaunchRequest request) {
    absl::StatusOr<v1::LaunchResponse> response = SubmitOnce(session, request);
    if (!wait_ || dry_run_ || !absl::IsResourceExhausted(response.status())) return response;
    Say("waiting for room: ", response.status().message());
    if (!session.local()) {
      request.set_wait(true);
      return SubmitOnce(session, request);
    }
    while (absl::IsResourceExhausted(response.status()) && signals_ == 0) {
      session.loop().RunFor(remote_options_.remote() ? kRemoteWaitInterval : kLocalWaitInterval,
                            [this] { return signals_ > 0; });
      if (signals_ > 0) break;
      RETURN_IF_ERROR(session.Reconnect());
      if (signals_ == 0) response = SubmitOnce(session, request);
    }
    return response;
  }

  // If the connection breaks, the job may have been taken, so only asking again can tell.
  absl::StatusOr<v1::LaunchResponse> SubmitOnce(Session& session,
                                                const v1::LaunchRequest& request) const {
    absl::StatusOr<v1::LaunchResponse> response;
    // An answer that is on its way is worth waiting for: it names the job to stop.
    const auto is_impatient = [&] { return signals_ >= (request.wait() ? 1 : 2); };
    const auto ask = [&](const Callback& reached) {
      response = rpc::CallAndWait(session.loop(), session.channel(), rpc::kLaunch, request,
                                  is_impatient, [&](const std::string&) { reached(); });
      return response.status();
    };
    bool in_doubt = false;
    const auto lost = [&](const absl::Status& why) {
      Say(why.message(), "; asking again");
      in_doubt = true;
    };
    const auto give_up = [&] { return signals_ > 0 || session.local(); };
    const absl::Status status = session.Persist({ask, lost, give_up});
    if (in_doubt && absl::IsUnavailable(status))
      return WithContext(status, "the job may have started; see coordctl jobs");
    RETURN_IF_ERROR(status);
    return response;
  }

  absl::StatusOr<int> Attend(Context& context, const v1::Job& launched) {
    v1::FollowRequest follow;
    follow.set_job(launched.id());
    v1::OutputQuery& query = *follow.mutable_output() = output_options_.Query();
    query.set_follow(true);
    query.set_lossless(true);
    watcher_.emplace(context.session, std::move(follow), *printer_);
    if (signals_ > 0) watcher_->Stop(/*kill=*/false);
    const absl::StatusOr<v1::Job> job = watcher_->Run();
    watcher_.reset();
    if (!job.ok()) return Leave(context.session, launched.id(), job.status());

    for (const std::string& remark : Epilogue(*job)) printer_->Notice(remark);
    const int signals_so_far = signals_;
    context.session.loop().RunUntil([&] { return printer_->idle() || signals_ > signals_so_far; });
    if (context.json) RETURN_IF_ERROR(PrintJson(*job));
    return signals_ > 0 && job->state() == v1::JOB_STATE_STOPPED
               ? kExitSignalBase + last_signal_
               : static_cast<int>(job->exit_code());
  }

  // The job can no longer be followed, and it may well be running.
  absl::StatusOr<int> Leave(Session& session, uint64_t job, const absl::Status& why) const {
    const bool interrupted = absl::IsAborted(why) && signals_ > 0;
    if (session.local() && !interrupted) {
      v1::StopRequest stop;
      stop.set_job(job);
      RETURN_IF_ERROR(session.Call(rpc::kStop, stop).status());
      RETURN_IF_ERROR(AwaitJob(session, job).status());
    }
    if (interrupted) return kExitSignalBase + last_signal_;
    if (!session.local())
      Say("job ", job, " is left as it is; pick it up with: coordctl logs -f ", job);
    return why;
  }

  void OnSignal(int signal) {
    last_signal_ = signal;
    ++signals_;
    if (!watcher_) return;
    if (signals_ <= 2)
      printer_->Notice(signals_ == 1 ? "stopping the job; press Ctrl-C again to kill it"
                                     : "killing the job");
    watcher_->Stop(/*kill=*/signals_ > 1);
  }

  JobOptions job_options_;
  RemoteOptions remote_options_;
  OutputOptions output_options_;
  bool wait_ = false;
  bool detach_ = false;
  bool dry_run_ = false;
  int signals_ = 0;
  int last_signal_ = 0;
  std::unique_ptr<OutputPrinter> printer_;
  std::optional<JobWatcher> watcher_;
};

}  // namespace

std::unique_ptr<Command> MakeLaunch() { return std::make_unique<Launch>(); }

}  // namespace coord::cli
