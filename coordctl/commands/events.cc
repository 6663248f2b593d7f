#include "absl/time/clock.h"
#include "common/flags/values.h"
#include "common/rpc/records_methods.h"
#include "common/text/host_list.h"
#include "common/text/table.h"
#include "common/time/time.h"
#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"

namespace coord::cli {
namespace {

constexpr uint32_t kLatest = 50;

std::string Describe(const v1::EventList& list) {
  std::vector<std::vector<std::string>> rows = {{"TIME", "WHO", "DID", "TO", "DETAIL"}};
  for (const v1::Event& event : list.events()) {
    rows.push_back(
        {LocalTime(event.time()), event.actor(), event.action(), event.subject(), event.detail()});
  }
  return FormatTable(std::move(rows));
}

class Events : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    flags.Switch("-a,--all", "Every event that is remembered, not only the last 50", all_);
    flags.Parsed("--since", "DURATION", "All that are this recent", since_, ParseDuration);
    flags.Parsed("--job", "ID", "Only those of this job", job_, ParseCount);
    flags.Text("--node", "NAME", "Only those of this node and its cards", node_);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    if (job_ != 0 && !node_.empty()) return absl::InvalidArgumentError("give --job or --node");
    RETURN_IF_ERROR(context.Connect({}));
    v1::ListEventsRequest request;
    request.set_most(all_ || since_ ? UINT32_MAX : kLatest);
    if (since_) *request.mutable_since() = ToProto(absl::Now() - *since_);
    if (!node_.empty()) RETURN_IF_ERROR(CheckNodeName(node_));
    request.set_subject(job_ != 0 ? absl::StrCat("job ", job_) : node_);
    ASSIGN_OR_RETURN(const v1::EventList list, context.session.Call(rpc::kListEvents, request));
    return context.Report(list, [&] { return Describe(list); });
  }

 private:
  bool all_ = false;
  std::optional<absl::Duration> since_;
  uint32_t job_ = 0;
  std::string node_;
};

}  // namespace

std::unique_ptr<Command> MakeEvents() { return std::make_unique<Events>(); }

}  // namespace coord::cli
