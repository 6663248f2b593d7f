#include "common/health/saved_text.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/hardware/identity.h"
#include "common/hardware/npu_smi.h"
#include "common/hardware/npu_smi_info.h"
#include "common/health/kernel_log.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr int kMostProblems = 4096;
constexpr int kMostLinkRecords = 12;
constexpr uint32_t kManyFlaps = 5;

// As the latest command line names it: by board and chip for npu-smi, by index for hccn_tool.
struct ChipName {
  std::optional<uint32_t> id;
  std::optional<uint32_t> chip;
  bool is_index = false;
};

class Reader {
 public:
  Reader(const std::string& file, const FaultTable& table, int64_t now_ns)
      : file_(file), table_(table), now_ns_(now_ns) {}

  absl::StatusOr<v1::Topology> Read(Lines all) {
    RETURN_IF_ERROR(ReadInfo(all));
    for (Lines lines = all; !lines.empty();) {
      if (host_.health_size() > kMostProblems)
        return LineError(lines[0], "there are too many problems; give one host's output");
      RETURN_IF_ERROR(TakeNext(lines));
    }
    EndBoot(/*last=*/true);
    for (auto& [index, history] : links_) EndHistory(index, history);
    for (const v1::Card& card : host_.cards()) {
      if (!explained_.contains(card.index()))
        Add(GradeAscend({.level = card.health()}, table_), IdentityOf(file_, card));
    }
    if (recognised_) return std::move(host_);
    return ForeignText(all,
                       "a kernel log, or the output of `npu-smi info`, `npu-smi info -t health` or "
                       "hccn_tool's -link, -link_stat or -net_health");
  }

 private:
  // What `hccn_tool -link_stat -g` says of one chip.
  struct LinkHistory {
    std::optional<bool> down;  // Its first record is the newest.
    v1::HealthProblem flaps;
  };

  absl::Status ReadInfo(Lines lines) {
    std::vector<NpuSmiOutput> outputs;
    while (!lines.empty()) {
      const Line& line = lines[0];
      if (!StartsNpuSmiInfo(line)) {
        RETURN_IF_ERROR(RefuseStrayChipRow(TakeLine(lines)));
        continue;
      }
      if (!outputs.empty())
        return LineError(line, "a second `npu-smi info`; give one table in each file");
      ASSIGN_OR_RETURN(v1::Topology info, TakeNpuSmiInfo(lines));
      outputs.push_back({NpuSmiOutput::kInfo, absl::StrCat("line ", line.number), std::move(info)});
      recognised_ = true;
    }
    ASSIGN_OR_RETURN(host_, CombineNpuSmi(std::move(outputs)));
    return absl::OkStatus();
  }

  absl::Status TakeNext(Lines& lines) {
    if (MayConcernCards(lines[0].text) || StartsBoot(lines[0].text)) {
      ReadKernelLine(TakeLine(lines));
      return absl::OkStatus();
    }
    AscendReadings readings;
    ASSIGN_OR_RETURN(const bool taken, TakeAscendReadings(lines, readings));
    if (taken) {
      AddReadings(readings);
    } else if (const Line& line = TakeLine(lines); !ReadLinkRecord(line.text)) {
      ReadChipName(line);
      recognised_ = recognised_ || IsKernelLine(line.text);
    }
    return absl::OkStatus();
  }

  static bool IsKernelLine(const std::string& line) {
    static constexpr LazyRE2 kStart = {
        R"((?:^|\s)kernel: |^(?:<\d+>)?\[(?: ?\d+\.\d{6}|\w{3} \w{3} \d+ [\d:]{8} \d{4})\]|^\S+T[\d:]{8},\d{6})"};
    return RE2::PartialMatch(line, *kStart);
  }

  void ReadKernelLine(const Line& numbered) {
    const std::string& line = numbered.text;
    if (StartsBoot(line)) EndBoot(/*last=*/false);
    const uint64_t before = ledger_.changes();
    ledger_.AddLine(line, StampOf(line, now_ns_).wall_ns.value_or(0));
    if (ledger_.changes() == before && absl::StrContains(line, "NVRM: Xid") && !doubted_) {
      doubted_ = true;
      host_.add_problems(absl::StrCat("line ", numbered.number,
                                      ": this Xid is cut short or wrapped, or one of too many; it "
                                      "and any like it are left out"));
    }
    recognised_ = recognised_ || ledger_.changes() != before || IsKernelLine(line) ||
                  absl::StrContains(line, "NVRM: ");
  }

  void EndBoot(bool last) {
    for (v1::HealthProblem& problem : std::exchange(ledger_, {}).Problems()) {
      if (!last) {
        problem.set_severity(v1::SEVERITY_NOTICE);
        absl::StrAppend(problem.mutable_summary(), " (before the last boot)");
      }
      *host_.add_health() = std::move(problem);
    }
  }

  void ReadChipName(const Line& line) {
    static constexpr LazyRE2 kCommand = {R"((npu-smi info|hccn_tool)\b)"};
    static constexpr LazyRE2 kIdFlag = {R"( -i ?(\d+))"};
    static constexpr LazyRE2 kChipFlag = {R"( -c ?(\d+))"};
    std::string tool;
    uint32_t number = 0;
    if (RE2::PartialMatch(line.text, *kCommand, &tool)) {
      named_ = {.is_index = tool == "hccn_tool"};
      if (RE2::PartialMatch(line.text, *kIdFlag, &number)) named_.id = number;
      if (RE2::PartialMatch(line.text, *kChipFlag, &number)) named_.chip = number;
    } else if (const std::optional<Field> field = SplitField(line);
               field && field->key == "npu id" && absl::SimpleAtoi(field->value, &number)) {
      if (named_.id != number || named_.is_index) named_ = {.id = number};
    }
  }

  std::optional<v1::CardIdentity> Identify(const ChipName& name) const {
    if (!name.id) return std::nullopt;
    for (const v1::Card& card : host_.cards()) {
      if (name.is_index ? card.index() == *name.id
                        : card.ascend().card_id() == *name.id &&
                              card.ascend().chip_id() == name.chip.value_or(0)) {
        return IdentityOf(file_, card);
      }
    }
    v1::Card card;
    card.set_index(*name.id);
    return IdentityOf(file_, card);
  }

  void AddReadings(const AscendReadings& readings) {
    recognised_ = true;
    const std::optional<v1::CardIdentity> card = Identify(named_);
    HealthProblems problems = GradeAscend(readings, table_);
    if (named_.id && named_.chip) {
      for (v1::HealthProblem& problem : problems)
        problem.add_evidence(absl::StrCat("NPU ", *named_.id, " chip ", *named_.chip));
    }
    if (card && !readings.codes.empty()) explained_.insert(card->index());
    Add(std::move(problems), card);
  }

  bool ReadLinkRecord(const std::string& line) {
    static constexpr LazyRE2 kRecord = {
        R"((?i)\[devid (\d{1,3})\] ?(link up count.*|\w{3} (.*) (\d{4}) LINK (UP|DOWN)).*)"};
    uint32_t index = 0;
    std::string text;
    std::string date;
    std::string year;
    std::string state;
    if (!RE2::FullMatch(line, *kRecord, &index, &text, &date, &year, &state)) return false;
    recognised_ = true;
    LinkHistory& history = links_[index];
    if (history.flaps.evidence_size() < kMostLinkRecords) history.flaps.add_evidence(text);
    if (state.empty()) return true;
    const bool down = absl::EqualsIgnoreCase(state, "DOWN");
    if (!history.down) history.down = down;
    if (!down) return true;
    const int64_t time_ns =
        StampOf(absl::StrCat(date, " ", year, "]"), now_ns_).wall_ns.value_or(0);
    if (history.flaps.count() == 0) history.flaps.set_last_seen_ns(time_ns);
    history.flaps.set_first_seen_ns(time_ns);
    history.flaps.set_count(history.flaps.count() + 1);
    return true;
  }

  void EndHistory(uint32_t index, const LinkHistory& history) {
    if (history.flaps.count() == 0) return;
    v1::HealthProblem problem = GradeAscend({.link_down = true}, table_).front();
    problem.clear_evidence();
    problem.MergeFrom(history.flaps);
    if (history.down != true) {
      problem.set_severity(problem.count() < kManyFlaps ? v1::SEVERITY_NOTICE
                                                        : v1::SEVERITY_WARNING);
      problem.set_summary("the chip's RoCE link was down, and is up again");
    }
    Add({problem}, Identify({.id = index, .is_index = true}));
  }

  void Add(HealthProblems problems, const std::optional<v1::CardIdentity>& card) {
    for (v1::HealthProblem& problem : problems) {
      if (card) *problem.mutable_card() = *card;
      *host_.add_health() = std::move(problem);
    }
  }

  const std::string& file_;
  const FaultTable& table_;
  const int64_t now_ns_;
  v1::Topology host_;
  bool recognised_ = false;
  bool doubted_ = false;
  XidLedger ledger_;
  ChipName named_;
  std::set<uint32_t> explained_;  // Chips whose codes say more than the table's level does.
  std::map<uint32_t, LinkHistory> links_;
};

}  // namespace

absl::StatusOr<v1::Topology> ReadSavedHealth(const std::string& file, std::string text,
                                             const FaultTable& table, int64_t now_ns) {
  // A host that crashes leaves a run of these in its syslog.
  static constexpr LazyRE2 kHole = {R"(\x00{4,})"};
  if (absl::StrContains(text, '\0')) RE2::GlobalReplace(&text, *kHole, "");
  const absl::StatusOr<std::vector<Line>> lines = CleanLines(text);
  RETURN_IF_ERROR(WithContext(lines.status(), file));
  absl::StatusOr<v1::Topology> host = Reader(file, table, now_ns).Read(*lines);
  RETURN_IF_ERROR(WithContext(host.status(), file));
  return host;
}

}  // namespace coord
