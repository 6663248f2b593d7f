#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/probe/findings.h"
#include "common/rpc/check_methods.h"
#include "common/text/display.h"
#include "coordctl/commands/test_options.h"
#include "coordctl/output/console.h"
#include "coordctl/output/report_file.h"
#include "coordctl/report/check_text.h"
#include "coordctl/report/topology.h"
#include "coordctl/session/fetch_topology.h"

namespace coord::cli {
namespace {

constexpr int kMostFailuresPerRound = 8;

absl::StatusOr<v1::CheckLevel> ParseLevel(const std::string& text) {
  v1::CheckLevel level = v1::CHECK_LEVEL_UNSPECIFIED;
  (void)v1::CheckLevel_Parse("CHECK_LEVEL_" + absl::AsciiStrToUpper(text), &level);
  if (level != v1::CHECK_LEVEL_UNSPECIFIED) return level;
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not quick, standard or full"));
}

int ExitStatus(const v1::CheckReport& report) {
  const auto environments =
      std::ranges::count(report.findings(), v1::VERDICT_ENVIRONMENT, &v1::Finding::verdict);
  if (report.findings().empty()) return 0;
  return environments == report.findings_size() ? 2 : 1;
}

class Check : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    flags_ = &flags;
    flags.Parsed("--level", "quick|standard|full", "How far to look (default: standard)", level_,
                 ParseLevel);
    options_.Declare(flags, /*takes_ranks=*/false);
    flags.Text("--log", "FILE", "Save every test, the output of failed ones, and the report",
               log_path_);
    flags.Text("--html", "OUT", "Write the topology page, with findings and bandwidths",
               html_path_);
    context.DeclareFormat(flags);
    flags.SetFooter(
        "Idle cards are tested with NCCL or HCCL, and hosts without cards with Gloo. What proves\n"
        "faulty is quarantined, unless the tests run as you: with -e, -f, --unset, --upload,\n"
        "--chdir or a TEST of your own.\n"
        "The exit status is 1 after a finding, and 2 if the tests could not be run.\n\n"
        "Examples:\n"
        "  coordctl check\n"
        "  coordctl check --hosts 'gpu[01-16]' --level full --html check.html\n"
        "  coordctl check --ssh --hosts a,b,c --cards none\n"
        "  coordctl check --framework mpi -- all_reduce_perf -b 1M -e 1G -f 2");
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(CheckWritable(log_path_));
    RETURN_IF_ERROR(CheckWritable(html_path_));
    ASSIGN_OR_RETURN(const v1::CheckRequest request, MakeRequest(context));
    const absl::StatusOr<v1::CheckReport> report = Watch(context.session, request);
    if (signal_ != 0) return kExitSignalBase + signal_;
    RETURN_IF_ERROR(report.status());
    Log("\n" + CheckText(*report));
    RETURN_IF_ERROR(context.Report(*report, [&] { return CheckText(*report); }).status());
    if (!html_path_.empty()) {
      const auto& hosts = request.launch().spec().hosts();
      ASSIGN_OR_RETURN(const v1::ClusterTopology cluster,
                       FetchTopology(context.session, {hosts.begin(), hosts.end()}));
      RETURN_IF_ERROR(SaveReport(html_path_, TopologyPage(cluster, &*report)));
    }
    RETURN_IF_ERROR(logged_);
    return ExitStatus(*report);
  }

 private:
  absl::StatusOr<v1::CheckRequest> MakeRequest(Context& context) {
    v1::CheckRequest request;
    request.set_level(level_);
    request.set_every_test(!log_path_.empty());
    ASSIGN_OR_RETURN(*request.mutable_sweep(), options_.sweep().Said());
    v1::Sweep shape = request.sweep();
    shape.clear_timeout();
    if (options_.has_own_test() && shape.ByteSizeLong() > 0) {
      return absl::InvalidArgumentError(
          "the sweep's flags are for coord's probe; give your test its own, after its name");
    }
    if (!options_.has_own_test() && flags_->Given("framework"))
      return absl::InvalidArgumentError("--framework is for a test of your own, after --");

    v1::LaunchRequest& launch = *request.mutable_launch();
    ASSIGN_OR_RETURN(launch, options_.Connect(context));
    if (options_.has_own_test()) return request;
    launch.mutable_program()->clear_arguments();
    const auto given = [this](const char* key) { return flags_->Given(key); };
    if (std::ranges::none_of(std::array{"env", "file", "unset", "upload", "chdir"}, given))
      launch.clear_program();
    return request;
  }

  absl::StatusOr<v1::CheckReport> Watch(Session& session, const v1::CheckRequest& request) {
    std::optional<absl::StatusOr<v1::CheckReport>> report;
    const SignalWatch interrupt(session.loop(), SIGINT, [this] { signal_ = SIGINT; });
    const SignalWatch terminate(session.loop(), SIGTERM, [this] { signal_ = SIGTERM; });
    auto stream = rpc::Open(session.channel(), rpc::kCheck);
    stream.Listen({.message =
                       [&](v1::CheckEvent event) {
                         if (!event.has_report()) return Show(event);
                         report = std::move(*event.mutable_report());
                       },
                   .closed =
                       [&](const absl::Status& status) {
                         if (!report)
                           report = status.ok() ? absl::InternalError("no report") : status;
                       }});
    stream.Send(request);
    session.loop().RunUntil([&] { return report || signal_ != 0; });
    return std::move(report).value_or(absl::CancelledError("interrupted"));
  }

  void Show(const v1::CheckEvent& event) {
    const std::string line = event.has_test() ? probe::Describe(event.test()) : event.progress();
    Log(absl::StrCat(absl::FormatTime("%F %T ", absl::Now(), absl::LocalTimeZone()),
                     Printable(line), "\n", event.test().output()));
    if (!event.has_test()) {
      failures_ = 0;
      Say(line);
    } else if (event.test().outcome() != v1::TEST_OUTCOME_PASSED) {
      if (++failures_ <= kMostFailuresPerRound) Say("  ", line);
      if (failures_ == kMostFailuresPerRound + 1) Say("  and more");
    }
  }

  void Log(absl::string_view text) {
    if (!log_path_.empty() && logged_.ok()) logged_ = WriteLog(text);
  }

  absl::Status WriteLog(absl::string_view text) {
    if (!log_.valid()) {
      ASSIGN_OR_RETURN(log_, StartReport(log_path_));
    }
    return WithContext(WriteAll(log_.get(), text), log_path_);
  }

  const Flags* flags_ = nullptr;
  TestOptions options_;
  v1::CheckLevel level_ = v1::CHECK_LEVEL_STANDARD;
  std::string log_path_;
  std::string html_path_;
  Fd log_;
  absl::Status logged_;
  int failures_ = 0;  // In this round.
  int signal_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeCheck() { return std::make_unique<Check>(); }

}  // namespace coord::cli
