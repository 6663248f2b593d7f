#include <algorithm>
#include <csignal>
#include <map>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/job/conventions.h"
#include "common/probe/nccl_tests.h"
#include "common/probe/sweep.h"
#include "common/probe/transcript.h"
#include "common/text/display.h"
#include "common/text/index_list.h"
#include "common/time/time.h"
#include "coordctl/commands/describe.h"
#include "coordctl/commands/test_options.h"
#include "coordctl/output/console.h"
#include "coordctl/session/job_watcher.h"

namespace coord::cli {
namespace {

constexpr int kMostRanksExplained = 4;
constexpr absl::Duration kTimeToStart = absl::Minutes(1);

v1::ProbeBackend BackendOf(const v1::Plan& plan) {
  const v1::NodePlan& node = plan.nodes(0);
  return node.cards().empty() ? v1::PROBE_BACKEND_GLOO : probe::BackendFor(node.vendor());
}

// With its plan and its tasks.
absl::StatusOr<v1::Job> GetWhole(Session& session, uint64_t job) {
  v1::GetJobRequest request;
  request.set_job(job);
  return session.Call(rpc::kGetJob, request);
}

void NotePlacement(const v1::Plan& plan, v1::BenchReport& report) {
  for (const v1::NodePlan& node : plan.nodes()) {
    for (const v1::RankPlan& planned : node.ranks()) {
      v1::BenchReport::Rank& rank = *report.add_placement();
      rank.set_node(node.name());
      if (planned.cards().empty()) continue;
      rank.set_card(planned.cards(0));
      const auto card = std::ranges::find(node.cards(), rank.card(), &v1::Card::index);
      if (card != node.cards().end()) rank.set_bus_id(card->bus_id());
    }
  }
}

// Prints the table as the ranks get on with it.
class Table {
 public:
  explicit Table(const v1::Sweep& sweep) : rows_per_collective_(probe::Sizes(sweep).size()) {}

  static std::string Preamble(const v1::Job& job, const v1::Sweep& sweep) {
    std::string text = absl::StrCat(
        "# ", Count(job.world_size(), "rank"), " on ", Count(job.node_count(), "node"), ", ",
        FormatBytes(sweep.min_bytes()), " to ", FormatBytes(probe::Sizes(sweep).back()), ", ",
        Count(sweep.iterations(), "iteration"), "\n");
    for (const v1::NodePlan& node : job.plan().nodes()) {
      IndexList ranks;
      IndexList cards;
      for (const v1::RankPlan& rank : node.ranks()) ranks.push_back(rank.rank());
      for (const v1::Card& card : node.cards()) cards.push_back(card.index());
      absl::StrAppend(&text, "#  Rank ", FormatIndexList(ranks), " on ", Printable(node.name()),
                      cards.empty() ? "" : " card ", FormatIndexList(cards), "\n");
    }
    return text;
  }

  // The lines that are new since the last call.
  std::string News(const probe::Transcript& transcript) {
    std::string text;
    if (!named_libraries_) {
      for (const v1::ProbeLibrary& library : transcript.LibrariesOf(0))
        absl::StrAppend(&text, "# ", probe::Describe(library), "\n");
      named_libraries_ = !text.empty();
    }
    for (const v1::SweepRow& row : transcript.RowsFrom(rows_)) {
      if (rows_++ % rows_per_collective_ == 0) text += probe::FormatHeading(row.collective());
      text += probe::FormatRow(row);
      *section_.add_rows() = row;
      if (rows_ % rows_per_collective_ != 0) continue;
      probe::SummarizeRows(section_);
      text += probe::FormatFooter(section_);
      section_.Clear();
    }
    return text;
  }

 private:
  const size_t rows_per_collective_;
  size_t rows_ = 0;
  bool named_libraries_ = false;
  v1::ProbeResult section_;
};

// A mix of releases is a common cause of hangs and of poor figures.
void RemarkOnLibraries(const v1::ProbeResult& result) {
  std::map<std::string, IndexList> users;
  for (const v1::ProbeReport& rank : result.ranks()) {
    if (!rank.libraries().empty()) users[probe::Describe(rank.libraries(0))].push_back(rank.rank());
  }
  if (users.size() < 2) return;
  std::vector<std::string> uses;
  uses.reserve(users.size());
  for (const auto& [library, ranks] : users)
    uses.push_back(absl::StrCat(library, " in rank ", FormatIndexList(ranks)));
  Say("the ranks loaded different libraries: ", JoinSome(uses));
}

// The ranks whose end explains the test's, each with what its libraries printed.
void ExplainFailure(const v1::BenchReport& report) {
  std::vector<const v1::ProbeReport*> causes;
  for (const v1::ProbeReport& rank : report.result().ranks()) {
    if (rank.outcome() == report.result().outcome()) causes.push_back(&rank);
  }
  std::ranges::sort(causes, {}, [](const v1::ProbeReport* rank) {
    return std::pair(rank->phase(), rank->rank());
  });
  IndexList others;
  for (int shown = 0; const v1::ProbeReport* rank : causes) {
    if (++shown > kMostRanksExplained) {
      others.push_back(rank->rank());
      continue;
    }
    const v1::BenchReport::Rank& place = report.placement(static_cast<int>(rank->rank()));
    const std::string output = absl::StrCat("\n", absl::StripSuffix(rank->output(), "\n"));
    Say(place.node(),
        place.has_card() ? absl::StrCat(" card ", place.card(), " (", place.bus_id(), ")") : "",
        ": ", probe::Describe(*rank),
        rank->output().empty() ? "" : absl::StrReplaceAll(output, {{"\n", "\n    "}}));
  }
  std::ranges::sort(others);
  if (!others.empty()) Say("likewise rank ", FormatIndexList(others));
}

class Bench : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    options_.Declare(flags, /*takes_ranks=*/true);
    context.DeclareFormat(flags);
    flags.SetFooter(
        "By default, all six collectives run in sizes that double: on cards from 1M to 1G, with "
        "20\n"
        "iterations and a timeout of 60s; on CPUs from 64K to 16M, with 5 and 20s. The exit "
        "status\n"
        "is 1 after wrong values, a hang or an error, and 2 if the test could not be run.\n\n"
        "Examples:\n"
        "  coordctl bench --cards 0-3 --collectives all_reduce\n"
        "  coordctl bench --hosts 'gpu[01-04]' -f job.yaml -e NCCL_DEBUG=INFO\n"
        "  coordctl bench --ssh --hosts a,b --cards none");
  }

  absl::StatusOr<int> Run(Context& context) override {
    Session& session = context.session;
    ASSIGN_OR_RETURN(v1::LaunchRequest request, options_.Connect(context));
    RETURN_IF_ERROR(FitToHardware(session, request));

    const SignalWatch interrupt(session.loop(), SIGINT, [this] { OnSignal(SIGINT); });
    const SignalWatch terminate(session.loop(), SIGTERM, [this] { OnSignal(SIGTERM); });
    ASSIGN_OR_RETURN(const v1::LaunchResponse response, session.Call(rpc::kLaunch, request));
    for (const std::string& warning : response.warnings()) Say(warning);
    report_.set_job(response.job().id());
    ASSIGN_OR_RETURN(const v1::Job launched, GetWhole(session, report_.job()));
    NotePlacement(launched.plan(), report_);
    const absl::StatusOr<v1::Job> job = Watch(context, launched);
    if (signal_ != 0) return kExitSignalBase + signal_;
    RETURN_IF_ERROR(printed_);
    RETURN_IF_ERROR(job.status());
    if (context.json) RETURN_IF_ERROR(PrintJson(report_));
    return Conclude(*job);
  }

 private:
  // The defaults depend on what the job would be given.
  absl::Status FitToHardware(Session& session, v1::LaunchRequest& request) {
    v1::JobSpec& spec = *request.mutable_spec();
    spec.set_name("bench");
    // Only by name, so that no test strays onto hardware that is kept out of use.
    spec.set_use_excluded((!spec.cards().empty() || spec.no_cards()) &&
                          (!spec.hosts().empty() || session.local()));
    request.set_dry_run(true);
    absl::StatusOr<v1::LaunchResponse> preview = session.Call(rpc::kLaunch, request);
    if (spec.use_excluded() && absl::IsPermissionDenied(preview.status())) {  // Not an admin.
      spec.set_use_excluded(false);
      preview = session.Call(rpc::kLaunch, request);
    }
    RETURN_IF_ERROR(preview.status());
    request.set_dry_run(false);

    report_.set_backend(BackendOf(preview->job().plan()));
    uint32_t ranks = preview->job().world_size();
    const bool sized = spec.ranks() > 0 || spec.ranks_per_node() > 0 || !spec.pins().empty();
    // One rank on CPUs would have nothing to measure.
    if (report_.backend() == v1::PROBE_BACKEND_GLOO && ranks == 1 && !sized)
      spec.set_ranks_per_node(ranks = 2);
    ASSIGN_OR_RETURN(const v1::Sweep said, options_.sweep().Said());
    *report_.mutable_sweep() = probe::WithDefaults(said, probe::DefaultSweep(report_.backend()));
    probe::SetCommand({.backend = report_.backend(), .sweep = report_.sweep()},
                      *request.mutable_program());
    // Setup scripts may take any time.
    if (request.program().setup().empty())
      *spec.mutable_timeout() = ToProto(kTimeToStart + probe::TestDeadline(report_.sweep(), ranks));
    return absl::OkStatus();
  }

  absl::StatusOr<v1::Job> Watch(Context& context, const v1::Job& launched) {
    v1::FollowRequest follow;
    follow.set_job(launched.id());
    follow.mutable_output()->set_follow(true);
    follow.mutable_output()->set_lossless(true);
    OutputPrinter notices(context.session.loop(), /*rank_prefix=*/false, Fd());
    watcher_.emplace(context.session, std::move(follow), notices);
    const auto show = [&](const std::string& text) {
      if (context.json || !printed_.ok()) return;
      printed_ = Print(text);
      if (!printed_.ok()) watcher_->Stop(/*kill=*/false);
    };
    probe::Transcript transcript(launched.world_size());
    Table table(report_.sweep());
    watcher_->DivertOutput([&](const v1::OutputBatch& batch) {
      for (const v1::OutputChunk& chunk : batch.chunks()) transcript.Add(chunk);
      show(table.News(transcript));
    });
    if (signal_ != 0) watcher_->Stop(/*kill=*/false);
    show(Table::Preamble(launched, report_.sweep()));
    absl::StatusOr<v1::Job> job = watcher_->Run();
    watcher_.reset();
    RETURN_IF_ERROR(job.status());

    ASSIGN_OR_RETURN(const v1::Job whole, GetWhole(context.session, launched.id()));
    for (const v1::TaskStatus& task : whole.tasks()) {
      for (const v1::RankStatus& rank : task.ranks()) transcript.AddEnd(rank);
    }
    *report_.mutable_result() = transcript.Result();
    return job;
  }

  int Conclude(const v1::Job& job) const {
    const v1::ProbeResult& result = report_.result();
    RemarkOnLibraries(result);
    if (result.outcome() == v1::PROBE_OUTCOME_PASSED) return 0;
    // The launcher knows more than the probes do of one that never got going, or was stopped.
    const bool never_ran = std::ranges::any_of(result.ranks(), [](const v1::ProbeReport& rank) {
      return rank.outcome() == v1::PROBE_OUTCOME_SILENT && rank.libraries().empty();
    });
    const bool unexplained = result.outcome() == v1::PROBE_OUTCOME_SILENT && never_ran;
    if (unexplained || job.state() == v1::JOB_STATE_STOPPED) {
      for (const std::string& remark : Epilogue(job)) Say(remark);
      return 2;
    }
    ExplainFailure(report_);
    if (result.outcome() <= v1::PROBE_OUTCOME_SETUP_ERROR) return 2;
    if (result.world_size() > 1)
      Say("a rank that fails may be another's victim; coordctl check finds the culprit");
    return 1;
  }

  void OnSignal(int signal) {
    const bool again = std::exchange(signal_, signal) != 0;
    if (watcher_) watcher_->Stop(/*kill=*/again);
  }

  TestOptions options_;
  v1::BenchReport report_;
  std::optional<JobWatcher> watcher_;
  absl::Status printed_;
  int signal_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeBench() { return std::make_unique<Bench>(); }

}  // namespace coord::cli
