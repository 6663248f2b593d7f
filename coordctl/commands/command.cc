#include "coordctl/commands/command.h"

#include "absl/strings/ascii.h"
#include "common/flags/values.h"
#include "common/text/display.h"
#include "coordctl/output/console.h"
#include "coordctl/output/large_messages.h"
#include "coordctl/session/job_watcher.h"

namespace coord::cli {

void Context::DeclareConnection(Flags& flags) {
  flags.Text("--config", "FILE",
             "Credentials (default: $COORD_CONFIG, ~/.config/coord/config.yaml)",
             connection.config);
  flags.Switch("--local", "Work on this host alone, even if a cluster is configured",
               connection.local);
}

void Context::DeclareFormat(Flags& flags) {
  flags.Parsed(
      "-o,--output", "text|json", "How to report", json,
      [](const std::string& text) -> absl::StatusOr<bool> {
        const std::string format = absl::AsciiStrToLower(text);
        if (format == "json" || format == "text") return format == "json";
        return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is neither text nor json"));
      });
}

absl::Status Context::Connect(const Purpose& purpose) {
  RETURN_IF_ERROR(session.Configure(connection));
  return session.Connect(purpose);
}

absl::StatusOr<int> Context::Report(const google::protobuf::Message& message,
                                    const std::function<std::string()>& as_text) const {
  RETURN_IF_ERROR(json ? PrintJson(message) : Print(as_text()));
  return 0;
}

absl::Status PrintJson(const google::protobuf::Message& message) {
  return WriteJson(message, Print);
}

void DeclareJob(Flags& flags, uint64_t& job) {
  flags.Parsed("JOB", "ID", "The job's id, as coordctl jobs lists it", job, ParseCount).required =
      true;
}

absl::StatusOr<v1::Job> AwaitJob(Session& session, uint64_t job) {
  v1::FollowRequest request;
  request.set_job(job);
  OutputPrinter notices(session.loop(), /*rank_prefix=*/false, Fd());
  return JobWatcher(session, std::move(request), notices).Run();
}

}  // namespace coord::cli
