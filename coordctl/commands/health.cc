#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "common/health/exclusion.h"
#include "common/health/saved_text.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/rpc/health_methods.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/host_names.h"
#include "common/text/table.h"
#include "coordctl/commands/command.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

constexpr size_t kLargestText = 64 * kMiB;

using Row = std::vector<std::string>;

std::string When(int64_t time_ns, const v1::HealthReport& report) {
  const absl::Duration age = absl::Nanoseconds(std::max<int64_t>(0, report.time_ns() - time_ns));
  if (age < absl::Hours(48)) return FormatElapsed(absl::Trunc(age, absl::Seconds(1))) + " ago";
  return absl::FormatTime("%F %T", absl::FromUnixNanos(time_ns), absl::LocalTimeZone());
}

std::string Seen(const v1::HealthProblem& problem, const v1::HealthReport& report) {
  const std::string times = Count(problem.count(), "time");
  if (problem.first_seen_ns() == 0) return problem.count() > 1 ? times : "";
  std::string first = When(problem.first_seen_ns(), report);
  if (Holds(problem))
    return absl::StrCat("since ", first, problem.count() > 1 ? "; " + times + " in all" : "");
  if (problem.count() == 1) return first;
  return absl::StrCat(times, ", last ", When(problem.last_seen_ns(), report));
}

std::string Names(const v1::CardIdentity& card) {
  Row names = {card.bus_id(), card.serial().empty() ? "" : "serial " + card.serial(), card.uuid()};
  std::erase(names, "");
  return absl::StrJoin(names, ", ");
}

std::string Paragraph(const std::string& hosts, const v1::HealthProblem& problem,
                      const v1::HealthReport& report) {
  std::string place = hosts;
  if (problem.has_card()) {
    place += problem.card().node().empty() ? " card at " + problem.card().bus_id()
                                           : absl::StrCat(" card ", problem.card().index());
  }
  std::vector<Row> rows = {{"", "card", Names(problem.card())},
                           {"", "seen", Seen(problem, report)}};
  for (int i = 0; i < problem.evidence_size(); ++i)
    rows.push_back({"", i == 0 ? "evidence" : "", problem.evidence(i)});
  rows.push_back({"", "to do", problem.advice()});
  std::erase_if(rows, [](const Row& row) { return row[2].empty(); });
  const std::string severity = v1::Severity_Name(problem.severity());
  return absl::StrCat(Printable(absl::StrCat(severity.substr(severity.find('_') + 1), "  ", place,
                                             ": ", problem.summary())),
                      "\n", FormatTable(std::move(rows)), "\n");
}

std::string ExclusionTable(const v1::HealthReport& report) {
  if (report.exclusions().empty()) return "";
  std::vector<Row> rows = {{"KEPT OUT", "HOW", "BY", "SINCE", "CARD", "WHY"}};
  for (const v1::Exclusion& one : report.exclusions()) {
    Row& row = rows.emplace_back();
    row = {PlaceOf(one) + (one.absent() ? " (not seen now)" : ""),
           one.kind() == v1::EXCLUSION_KIND_DRAIN ? "drained" : "quarantined",
           one.actor(),
           When(one.since_ns(), report),
           Names(one.card()),
           one.reason()};
    std::ranges::replace(row, std::string(), std::string("-"));
  }
  return FormatTable(std::move(rows)) + "\n";
}

std::string Describe(const v1::HealthReport& report, bool saved) {
  struct Item {
    const v1::HealthProblem* problem;
    Row hosts;
  };
  std::vector<Item> items;
  std::map<std::string, size_t> shared;  // What many hosts have alike is printed once.
  std::map<v1::Severity, int> counts;
  uint64_t cards = 0;
  for (const v1::NodeHealthReport& node : report.nodes()) {
    cards += node.cards();
    for (const v1::HealthProblem& problem : node.problems()) {
      ++counts[problem.severity()];
      size_t item = items.size();
      if (!saved && !problem.has_card() && Holds(problem)) {
        const std::string key = problem.summary() + absl::StrJoin(problem.evidence(), "\n");
        item = shared.try_emplace(key, item).first->second;
      }
      if (item == items.size()) items.push_back({&problem});
      items[item].hosts.push_back(node.name());
    }
  }
  std::ranges::stable_sort(items, std::greater(),
                           [](const Item& item) { return item.problem->severity(); });
  std::string text;
  for (const auto& [problem, hosts] : items)
    text += Paragraph(hosts.size() == 1 ? hosts[0] : FoldHostNames(hosts), *problem, report);
  return absl::StrCat(text, ExclusionTable(report),
                      Count(report.nodes_size(), saved ? "file" : "node"),
                      saved && cards == 0 ? "" : ", " + Count(cards, "card"), ": ",
                      Count(counts[v1::SEVERITY_FAULT], "fault"), ", ",
                      Count(counts[v1::SEVERITY_WARNING], "warning"), "\n");
}

bool HasFault(const v1::HealthReport& report) {
  return std::ranges::any_of(report.nodes(),
                             [](const v1::NodeHealthReport& node) {
                               return std::ranges::any_of(node.problems(), IsFault);
                             }) ||
         std::ranges::any_of(report.exclusions(), [](const v1::Exclusion& one) {
           return one.kind() == v1::EXCLUSION_KIND_QUARANTINE && !one.absent();
         });
}

class Health : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    Flags::Option& files = flags.Add(
        "FILES", "FILE", "Read saved text: dmesg, journalctl, npu-smi or hccn_tool; - is the input",
        [this](const std::string& path) {
          files_.push_back(path);
          return absl::OkStatus();
        });
    files.repeatable = files.takes_several = true;
    flags.Parsed("--hosts", "LIST", "Only these nodes", hosts_, ParseHostList);
    flags.Text("--fault-codes", "FILE", "Huawei's faultCode.json, to grade saved text by",
               fault_codes_);
    context.DeclareFormat(flags);
    flags.SetFooter("Exits with 1 if there is a fault or a quarantined card.");
  }

  absl::StatusOr<int> Run(Context& context) override {
    const bool saved = !files_.empty();
    ASSIGN_OR_RETURN(const v1::HealthReport report, saved ? ReadFiles() : Ask(context));
    RETURN_IF_ERROR(context.Report(report, [&] { return Describe(report, saved); }).status());
    for (const std::string& warning : report.warnings()) Say(warning);
    return HasFault(report) ? 1 : 0;
  }

 private:
  absl::StatusOr<v1::HealthReport> Ask(Context& context) const {
    if (!fault_codes_.empty()) {
      return absl::InvalidArgumentError(
          "--fault-codes is for saved text; give it to coord-agent, or without a cluster set "
          "COORD_AGENT_FAULT_CODES");
    }
    RETURN_IF_ERROR(context.Connect({.hardware = Purpose::Hardware::kAll}));
    v1::GetHealthRequest request;
    request.mutable_hosts()->Add(hosts_.begin(), hosts_.end());
    return context.session.Call(rpc::kGetHealth, request);
  }

  absl::StatusOr<v1::HealthReport> ReadFiles() const {
    if (!hosts_.empty()) return absl::InvalidArgumentError("give --hosts or files, not both");
    ASSIGN_OR_RETURN(
        const FaultTable table,
        LoadFaultTable(fault_codes_.empty() ? GetEnv("COORD_AGENT_FAULT_CODES") : fault_codes_));
    v1::HealthReport report;
    report.set_time_ns(WallNanos());
    for (const std::string& path : files_) {
      const std::string name = path == "-" ? "input" : Printable(path);
      ASSIGN_OR_RETURN(std::string text, path == "-" ? ReadAll(STDIN_FILENO, kLargestText)
                                                     : ReadFile(path, kLargestText));
      ASSIGN_OR_RETURN(const v1::Topology host,
                       ReadSavedHealth(name, std::move(text), table, report.time_ns()));
      v1::NodeHealthReport& node = *report.add_nodes();
      node.set_name(name);
      node.set_cards(host.cards_size());
      *node.mutable_problems() = host.health();
      SortWorstFirst(*node.mutable_problems());
      for (const std::string& doubt : host.problems())
        report.add_warnings(absl::StrCat(name, ": ", doubt));
    }
    return report;
  }

  std::vector<std::string> files_;
  std::vector<std::string> hosts_;
  std::string fault_codes_;
};

}  // namespace

std::unique_ptr<Command> MakeHealth() { return std::make_unique<Health>(); }

}  // namespace coord::cli
