#include "common/text/display.h"
#include "common/text/table.h"
#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"

namespace coord::cli {
namespace {

constexpr uint32_t kRecentJobs = 20;
constexpr size_t kCommandWidth = 60;

std::string Describe(const v1::JobList& list) {
  std::vector<std::vector<std::string>> rows = {
      {"JOB", "STATE", "EXIT", "USER", "NODES", "RANKS", "SUBMITTED", "TIME", "COMMAND"}};
  for (const v1::Job& job : list.jobs()) {
    const std::string& name = job.spec().name();
    rows.push_back(
        {absl::StrCat(job.id()), StateWords(job),
         job.has_exit_code() ? absl::StrCat(job.exit_code()) : "-", job.user(),
         absl::StrCat(job.node_count()), absl::StrCat(job.world_size()),
         LocalTime(job.submitted_at()), RunTime(job),
         Abbreviated(absl::StrCat(name, name.empty() ? "" : ": ", job.command()), kCommandWidth)});
  }
  return FormatTable(std::move(rows));
}

class Jobs : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    flags.Switch("-a,--all", "Every job that is remembered, not only the last 20 to finish", all_);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(context.Connect({}));
    v1::ListJobsRequest request;
    request.set_finished(all_ ? UINT32_MAX : kRecentJobs);
    ASSIGN_OR_RETURN(const v1::JobList list, context.session.Call(rpc::kListJobs, request));
    return context.Report(list, [&] { return Describe(list); });
  }

 private:
  bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeJobs() { return std::make_unique<Jobs>(); }

}  // namespace coord::cli
