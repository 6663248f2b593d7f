#include "coordctl/commands/test_options.h"

#include "common/os/host.h"
#include "common/os/process.h"
#include "coordctl/jobfile/schema.h"

namespace coord::cli {
namespace {

// A probe that has not ended by then is frozen.
constexpr int kGraceSeconds = 1;

std::vector<std::string> KeysOfLaunch() {
  Context context;
  const std::unique_ptr<Command> launch = MakeLaunch();
  Flags flags("", "");
  launch->Declare(flags, context);
  context.DeclareConnection(flags);
  return JobFileKeys(flags);
}

}  // namespace

void TestOptions::Declare(Flags& flags, bool takes_ranks) {
  std::set<std::string> keys = {"exclude", "label",          "interface", "cards", "env",
                                "unset",   "no-inherit-env", "upload",    "chdir"};
  if (takes_ranks) {
    keys.insert({"nodes", "ranks", "ranks-per-node", "bind"});
  } else {
    keys.insert("framework");
    flags.Rest("[-- TEST [ARGUMENT...]]", own_test_);
  }
  job_.DeclareForTest(flags, keys, KeysOfLaunch());
  sweep_.Declare(flags);
  remote_.Declare(flags);
}

absl::StatusOr<v1::LaunchRequest> TestOptions::Connect(Context& context) {
  ASSIGN_OR_RETURN(const v1::Sweep sweep, sweep_.Said());
  Session& session = context.session;
  RETURN_IF_ERROR(remote_.Configure(session, context.connection));
  const bool stays_on_this_host = session.local() && !remote_.remote();
  ASSIGN_OR_RETURN(v1::LaunchRequest request,
                   job_.MakeRequest(CurrentEnvironment(), stays_on_this_host));
  request.mutable_spec()->mutable_grace()->set_seconds(kGraceSeconds);
  v1::Program& program = *request.mutable_program();
  if (has_own_test()) {
    program.mutable_arguments()->Assign(own_test_.begin(), own_test_.end());
  } else {
    probe::SetCommand({.sweep = sweep}, program);
  }
  // The probe needs no files, so other hosts need not have this directory; a job file may.
  const bool starts_here = !has_own_test() && program.directory() == AbsolutePath(".").value_or("");
  if (!stays_on_this_host && starts_here && program.setup().empty() && program.rules().empty())
    program.set_directory("/");

  Purpose purpose{.hardware = Purpose::Hardware::kAll, .launches = true};
  if (request.spec().no_cards() && request.spec().bind() == v1::BIND_MODE_UNSPECIFIED)
    purpose.hardware = Purpose::Hardware::kNone;
  if (session.local()) {
    ASSIGN_OR_RETURN(purpose.remote, remote_.Resolve(request));
  }
  RETURN_IF_ERROR(session.Connect(purpose));
  return request;
}

}  // namespace coord::cli
