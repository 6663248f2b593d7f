#include <algorithm>

#include "absl/strings/str_split.h"
#include "common/job/failure_text.h"
#include "common/text/display.h"
#include "common/text/table.h"
#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"

namespace coord::cli {
namespace {

std::string Describe(const v1::Job& job) {
  std::string state = StateWords(job);
  if (job.has_exit_code()) {
    absl::StrAppend(&state, ", exit status ", job.exit_code());
  } else if (job.has_stop()) {
    absl::StrAppend(&state, " (", job.stop().reason(), ")");
  }
  if (job.spec().max_restarts() > 0) {
    absl::StrAppend(&state, ", after ", job.attempt(), " of at most ",
                    Count(job.spec().max_restarts(), "restart"));
  }
  std::string text = FormatTable({{"Job", absl::StrCat(job.id(), " ", job.spec().name())},
                                  {"State", state},
                                  {"User", job.user()},
                                  {"Command", job.command()},
                                  {"Directory", job.directory()},
                                  {"Submitted", LocalTime(job.submitted_at())},
                                  {"Time", RunTime(job)}});
  if (!job.variables().empty())
    absl::StrAppend(&text, "Variables\n", DescribeVariables(job.variables()));
  absl::StrAppend(&text, DescribeNodeSteps(job), "\n", DescribeRanks(job));
  std::vector<std::string> remarks;
  remarks.reserve(job.attempt());
  for (uint32_t i = 0; i < job.attempt(); ++i) remarks.push_back(DescribeFailedAttempt(job, i));
  std::ranges::move(Epilogue(job), std::back_inserter(remarks));
  for (const std::string& remark : remarks) {
    for (const absl::string_view line : absl::StrSplit("\n" + remark, '\n'))
      absl::StrAppend(&text, Printable(line), "\n");
  }
  return text;
}

class Status : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    DeclareJob(flags, job_);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(context.Connect({.job = job_}));
    v1::GetJobRequest request;
    request.set_job(job_);
    ASSIGN_OR_RETURN(const v1::Job job, context.session.Call(rpc::kGetJob, request));
    return context.Report(job, [&] { return Describe(job); });
  }

 private:
  uint64_t job_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeStatus() { return std::make_unique<Status>(); }

}  // namespace coord::cli
