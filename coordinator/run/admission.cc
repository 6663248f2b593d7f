#include "coordinator/run/admission.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/job/conventions.h"
#include "common/job/directories.h"
#include "common/job/environment_rules.h"
#include "common/text/display.h"
#include "common/text/index_list.h"
#include "common/time/time.h"
#include "coordinator/contracts/node_rules.h"
#include "coordinator/job/job_machine.h"

namespace coord {
namespace {

constexpr absl::Duration kDefaultGrace = absl::Seconds(30);
constexpr absl::Duration kLongestDuration = absl::Hours(24 * 3650);
constexpr size_t kLongestShownCommand = 4096;
constexpr size_t kLongestName = 200;
constexpr size_t kLongestDirectory = 4096;
constexpr size_t kLargestSpec = size_t{8} << 20;
constexpr size_t kLargestListedSpec = size_t{64} << 10;

absl::Status CheckSize(absl::string_view what, size_t size, size_t limit) {
  if (size <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(what, ": ", FormatBytes(size), " is over the limit of ", FormatBytes(limit)));
}

// The spec is stored with the job, and its summary goes to whoever lists jobs.
absl::Status CheckSpecSize(const v1::JobSpec& spec) {
  RETURN_IF_ERROR(CheckSize("the job's options", spec.ByteSizeLong(), kLargestSpec));
  v1::Job job;
  *job.mutable_spec() = spec;
  return CheckSize("the job's options, apart from its hosts", Summary(job).ByteSizeLong(),
                   kLargestListedSpec);
}

absl::Status Check(const v1::LaunchRequest& request) {
  const v1::Program& program = request.program();
  if (program.arguments().empty()) return absl::InvalidArgumentError("there is no command to run");
  RETURN_IF_ERROR(
      CheckSize("the command and its variables", program.ByteSizeLong(), kMaxProgramBytes));
  RETURN_IF_ERROR(CheckSize("the upload", request.upload().size(), kMaxUploadBytes));
  RETURN_IF_ERROR(CheckSize("the job's name", request.spec().name().size(), kLongestName));
  RETURN_IF_ERROR(CheckSize("the directory's name", program.directory().size(), kLongestDirectory));
  RETURN_IF_ERROR(CheckSpecSize(request.spec()));
  if (request.upload().empty() && !absl::StartsWith(program.directory(), "/")) {
    return absl::InvalidArgumentError("without an upload, the directory must be an absolute path");
  }
  RETURN_IF_ERROR(CheckSize("the request id", request.request_id().size(), kLongestName));
  if (program.own_program() && (!absl::StartsWith(program.arguments(0), "coord-") ||
                                absl::StrContains(program.arguments(0), '/'))) {
    return absl::InvalidArgumentError(Quoted(program.arguments(0)) +
                                      " is not a program of coord's");
  }
  if (request.spec().max_restarts() > kMostRestarts) {
    return absl::InvalidArgumentError(absl::StrCat("--max-restarts is at most ", kMostRestarts));
  }
  for (const auto* duration :
       {&request.spec().grace(), &request.spec().timeout(), &request.spec().stall_timeout()}) {
    if (FromProto(*duration) < absl::ZeroDuration() || FromProto(*duration) > kLongestDuration) {
      return absl::InvalidArgumentError("the grace period and the timeouts are from 0 to 10 years");
    }
  }
  for (const v1::Variable& variable : program.variables()) {
    if (variable.name().empty() || absl::StrContains(variable.name(), '=')) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(variable.name()), " cannot name a variable"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Job> Admit(const v1::LaunchRequest& request, const std::string& user,
                              absl::Time now) {
  RETURN_IF_ERROR(Check(request));
  const v1::Program& program = request.program();
  v1::Job job;
  job.set_user(user);
  job.set_request_id(request.request_id());
  job.set_state(v1::JOB_STATE_STARTING);
  *job.mutable_submitted_at() = ToProto(now);
  *job.mutable_spec() = request.spec();
  if (!job.spec().has_grace()) *job.mutable_spec()->mutable_grace() = ToProto(kDefaultGrace);
  RETURN_IF_ERROR(AdaptSpec(*job.mutable_spec()));
  const std::string command =
      absl::StrJoin(program.arguments(), " ",
                    [](std::string* text, const std::string& word) { *text += ShellWord(word); });
  job.set_command(Abbreviated(command, kLongestShownCommand));
  const bool in_upload = !absl::StartsWith(program.directory(), "/");
  job.set_directory(absl::StrCat(in_upload ? kInUpload : "", Printable(program.directory())));
  for (const v1::Variable* variable : ResolveEnvironment({&program.variables()})) {
    if (variable->origin() == v1::ORIGIN_EXPLICIT) *job.add_variables() = Show(*variable);
  }
  for (std::string& step : DescribeNodeSteps(program)) job.add_node_steps(std::move(step));
  return job;
}

std::vector<std::string> WarningsFor(const v1::Job& job, const v1::Program& program,
                                     const std::vector<NodeView>& cluster) {
  absl::flat_hash_set<absl::string_view> planned;
  for (const v1::NodePlan& node : job.plan().nodes()) planned.insert(node.name());
  const bool has_cards = !job.plan().nodes(0).cards().empty();
  std::vector<std::string> doubts;
  for (const NodeView& view : cluster) {
    if (job.spec().no_cards() || !planned.contains(view.name())) continue;
    // A card that has fallen off its driver looks just like one outside a container.
    IndexList withheld;
    std::string why;
    for (const v1::Card& card : view.topology->cards()) {
      if (!card.withheld()) continue;
      withheld.push_back(card.index());
      why = card.unusable();
    }
    if (!withheld.empty())
      doubts.push_back(absl::StrCat(view.name(), ": card ", FormatIndexList(withheld), ": ", why));
    for (const std::string& problem : view.topology->problems()) {
      if (!has_cards) doubts.push_back(absl::StrCat(view.name(), ": ", problem));
    }
  }
  std::vector<std::string> warnings;
  if (!doubts.empty()) {
    warnings.push_back(absl::StrCat("the job runs without ", has_cards ? "some" : "any",
                                    " cards:\n  ", JoinSome(doubts, "\n  ", 4)));
  }
  for (const v1::Variable& variable : program.variables()) {
    if (planned.size() > 1 && job.spec().interface().empty() &&
        variable.origin() == v1::ORIGIN_INHERITED &&
        absl::EndsWith(variable.name(), "CCL_SOCKET_IFNAME")) {
      warnings.push_back(
          absl::StrCat("your ", Printable(variable.name()),
                       " gives way to the planned interface; to keep it, use --interface or -e"));
    }
    if (has_cards && variable.origin() == v1::ORIGIN_EXPLICIT &&
        absl::EndsWith(variable.name(), "_VISIBLE_DEVICES")) {
      warnings.push_back(Printable(variable.name()) +
                         " overrides the cards that the job holds; choose them with --cards");
    }
  }
  return warnings;
}

absl::StatusOr<v1::LaunchResponse> DescribeDryRun(v1::Job job, const TaskBuilder& builder) {
  job.set_run_id("0-dry-run");
  // Variables that all ranks share are listed once, or the inherited ones would swamp the answer.
  std::map<std::string, v1::Variable> common;
  const auto each_rank = [&](const auto& visit) -> absl::Status {
    for (int node = 0; node < job.plan().nodes_size(); ++node) {
      v1::Task task = builder.Build(job, node);
      RETURN_IF_ERROR(PreviewRules(task));
      for (const v1::Task::Rank& rank : task.ranks()) {
        visit(node, rank.rank(),
              ResolveEnvironment({&task.program().variables(), &rank.variables()}));
      }
    }
    return absl::OkStatus();
  };
  const auto find_common = [&](int, uint32_t rank,
                               const std::vector<const v1::Variable*>& variables) {
    if (rank == 0) {
      for (const v1::Variable* variable : variables) common[variable->name()] = *variable;
    }
    std::erase_if(common, [&](const auto& entry) {
      const auto own = std::ranges::lower_bound(variables, entry.first, {}, &v1::Variable::name);
      return own == variables.end() || (*own)->name() != entry.first ||
             (*own)->value() != entry.second.value();
    });
  };
  RETURN_IF_ERROR(each_rank(find_common));

  v1::LaunchResponse response;
  for (const auto& [name, variable] : common) *response.add_common_variables() = Show(variable);
  const auto list_own = [&](int node, uint32_t rank,
                            const std::vector<const v1::Variable*>& variables) {
    v1::RankEnvironment& environment = *response.add_ranks();
    environment.set_rank(rank);
    environment.set_node(job.plan().nodes(node).name());
    for (const v1::Variable* variable : variables) {
      if (!common.contains(variable->name())) *environment.add_variables() = Show(*variable);
    }
  };
  RETURN_IF_ERROR(each_rank(list_own));
  *response.mutable_job() = std::move(job);
  return response;
}

}  // namespace coord
