#include "coordctl/commands/describe.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/job/failure_text.h"
#include "common/job/plan.h"
#include "common/text/display.h"
#include "common/text/index_list.h"
#include "common/text/table.h"
#include "common/time/time.h"
#include "coordctl/output/cells.h"

namespace coord::cli {
namespace {

std::string RankWords(const v1::TaskStatus& task, const v1::RankStatus& rank, bool job_has_ended) {
  if (rank.state() == v1::RANK_STATE_RUNNING)
    return task.ended() || job_has_ended ? "unknown" : "running";
  if (rank.state() != v1::RANK_STATE_EXITED || !rank.start_error().empty()) return "not started";
  if (rank.has_activity()) {
    const int64_t printed_ns = rank.activity().last_output_ns();
    return absl::StrCat("stopped while ", DescribeActivity(rank.activity()), ", ",
                        printed_ns == 0
                            ? "without any output"
                            : FormatElapsed(absl::Nanoseconds(rank.stopped_ns() - printed_ns)) +
                                  " after its last output");
  }
  return absl::StrCat(rank.stopped_ns() != 0 ? "stopped, " : "",
                      rank.signal() != 0 ? "signal " : "exit ",
                      rank.signal() != 0 ? rank.signal() : rank.exit_code());
}

}  // namespace

std::string EnumWords(absl::string_view name, absl::string_view prefix) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripPrefix(name, prefix)), {{"_", " "}});
}

std::string StateWords(const v1::Job& job) {
  return EnumWords(v1::JobState_Name(job.state()), "JOB_STATE_");
}

std::string RunTime(const v1::Job& job) {
  const absl::Time end = job.has_ended_at() ? FromProto(job.ended_at()) : absl::Now();
  // A clock has been set back.
  if (end < FromProto(job.submitted_at())) return "-";
  return FormatElapsed(end - FromProto(job.submitted_at()));
}

std::string LocalTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", FromProto(time), absl::LocalTimeZone());
}

std::vector<std::string> Epilogue(const v1::Job& job) {
  std::vector<std::string> remarks(job.notes().begin(), job.notes().end());
  if (!job.has_cause()) return remarks;
  remarks.push_back(absl::StrCat("job ", job.id(), " ",
                                 job.state() == v1::JOB_STATE_STOPPED ? "ended" : StateWords(job),
                                 ": ", DescribeCause(job.cause())));
  return remarks;
}

std::string DescribeRanks(const v1::Job& job) {
  const bool started = !job.tasks().empty();
  std::vector<std::vector<std::string>> rows = {
      {"RANK", "NODE", "ADDRESS", "INTERFACE", "CARDS", "CPUS", "NUMA"}};
  if (started) rows[0].insert(rows[0].end(), {"PID", "STATE"});
  std::map<std::string, std::vector<std::string>> nodes_by_note;
  for (int i = 0; i < job.plan().nodes_size(); ++i) {
    const v1::NodePlan& node = job.plan().nodes(i);
    for (const std::string& note : node.notes()) nodes_by_note[note].push_back(node.name());
    const std::vector<const v1::RankPlan*> processes = ProcessesOf(node);
    for (int local = 0; local < std::ssize(processes); ++local) {
      const v1::RankPlan& rank = *processes[local];
      std::vector<std::string>& row = rows.emplace_back();
      row = {absl::StrCat(rank.rank(), rank.service().empty() ? "" : " (" + rank.service() + ")"),
             node.name(),
             node.address(),
             node.interface(),
             OrDash(FormatIndexList(rank.cards())),
             OrDash(rank.cpus()),
             OrDash(FormatIndexList(rank.numa()))};
      if (!started) continue;
      const v1::TaskStatus& task = job.tasks(i);
      const v1::RankStatus& status =
          local < task.ranks_size() ? task.ranks(local) : v1::RankStatus::default_instance();
      row.push_back(status.pid() == 0 ? "-" : absl::StrCat(status.pid()));
      row.push_back(RankWords(task, status, job.has_exit_code()));
    }
  }
  std::string text = FormatTable(std::move(rows));
  for (const auto& [note, nodes] : nodes_by_note) {
    absl::StrAppend(&text, "On ", JoinSome(nodes), ", ", Printable(note), ".\n");
  }
  return text;
}

std::string DescribeNodeSteps(const v1::Job& job) {
  std::string text = job.node_steps().empty() ? "" : "\nOn each node, in this order:\n";
  for (const std::string& step : job.node_steps()) absl::StrAppend(&text, "  ", step, "\n");
  return text;
}

std::string DescribeVariables(
    const google::protobuf::RepeatedPtrField<v1::ShownVariable>& variables) {
  std::vector<std::vector<std::string>> rows;
  std::string inherited;  // A shell has scores of these, which would drown the rest.
  for (const v1::ShownVariable& variable : variables) {
    if (variable.origin() == v1::ORIGIN_INHERITED && !variable.decided_on_node()) {
      absl::StrAppend(&inherited, inherited.empty() ? "" : " ", variable.name());
      continue;
    }
    const char* remark = !variable.decided_on_node() ? ""
                         : variable.value().empty()  ? "(decided on the node)"
                                                     : " (completed on the node)";
    rows.push_back({"", EnumWords(v1::Origin_Name(variable.origin()), "ORIGIN_"),
                    absl::StrCat(variable.name(), "=",
                                 variable.hidden() ? "(hidden)" : variable.value(), remark)});
  }
  if (!inherited.empty()) rows.push_back({"", "inherited", inherited});
  return FormatTable(std::move(rows));
}

}  // namespace coord::cli
