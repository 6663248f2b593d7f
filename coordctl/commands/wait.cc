#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

class Wait : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    DeclareJob(flags, job_);
    context.DeclareFormat(flags);
    flags.SetFooter("The exit status is the job's, as for launch. Ctrl-C leaves the job running.");
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(context.Connect({.job = job_}));
    ASSIGN_OR_RETURN(const v1::Job job, AwaitJob(context.session, job_));
    if (context.json) RETURN_IF_ERROR(PrintJson(job));
    for (const std::string& remark : Epilogue(job)) Say(remark);
    return static_cast<int>(job.exit_code());
  }

 private:
  uint64_t job_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeWait() { return std::make_unique<Wait>(); }

}  // namespace coord::cli
