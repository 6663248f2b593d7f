#include "absl/time/clock.h"
#include "common/flags/values.h"
#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"
#include "coordctl/commands/output_options.h"
#include "coordctl/session/job_watcher.h"

namespace coord::cli {
namespace {

class Logs : public Command {
 public:
  void Declare(Flags& flags, Context&) override {
    DeclareJob(flags, job_);
    flags.Switch("-f,--follow", "Go on until the job ends. Ctrl-C leaves the job running", follow_);
    flags.Parsed("--since", "DURATION", "Only what was written this recently", since_,
                 ParseDuration);
    flags.Parsed("--attempt", "N", "Only that of this attempt; the first is 0", attempt_,
                 [](const std::string& text) { return text == "0" ? 0 : ParseCount(text); });
    output_options_.Declare(flags, "--ranks,--show-ranks");
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(context.Connect({.job = job_}));
    v1::FollowRequest request;
    request.set_job(job_);
    request.set_attempt(attempt_.value_or(0));
    request.set_only_that_attempt(attempt_.has_value());
    v1::OutputQuery& query = *request.mutable_output() = output_options_.Query();
    query.set_follow(follow_);
    if (since_) query.set_since_ns(absl::ToUnixNanos(absl::Now() - *since_));
    ASSIGN_OR_RETURN(const auto printer, output_options_.OpenPrinter(context.session.loop()));
    JobWatcher watcher(context.session, std::move(request), *printer);
    ASSIGN_OR_RETURN(const v1::Job job, watcher.Run());
    if (follow_ && job.has_exit_code()) {
      for (const std::string& remark : Epilogue(job)) printer->Notice(remark);
      context.session.loop().RunUntil([&] { return printer->idle(); });
    }
    return watcher.output_is_incomplete() ? 2 : 0;
  }

 private:
  uint64_t job_ = 0;
  bool follow_ = false;
  std::optional<absl::Duration> since_;
  std::optional<uint32_t> attempt_;
  OutputOptions output_options_;
};

}  // namespace

std::unique_ptr<Command> MakeLogs() { return std::make_unique<Logs>(); }

}  // namespace coord::cli
