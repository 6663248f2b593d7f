#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

class Stop : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    DeclareJob(flags, job_);
    flags.Switch("--kill", "Skip the grace period", kill_);
    flags.Switch("--force", "Kill, and end the job without waiting for silent nodes", force_);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(context.Connect({.job = job_}));
    v1::StopRequest request;
    request.set_job(job_);
    request.set_kill(kill_);
    request.set_force(force_);
    RETURN_IF_ERROR(context.session.Call(rpc::kStop, request).status());
    ASSIGN_OR_RETURN(const v1::Job job, AwaitJob(context.session, job_));
    for (const std::string& note : job.notes()) Say(note);
    // A bare "job 7 failed" would read as if the stop had.
    const char* when = job.state() == v1::JOB_STATE_STOPPED ? " " : " had already ";
    return context.Report(
        job, [&] { return absl::StrCat("job ", job.id(), when, StateWords(job), "\n"); });
  }

 private:
  uint64_t job_ = 0;
  bool kill_ = false;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeStop() { return std::make_unique<Stop>(); }

}  // namespace coord::cli
