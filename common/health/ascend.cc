#include "common/health/ascend.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr auto kNotice = v1::SEVERITY_NOTICE;
constexpr auto kWarning = v1::SEVERITY_WARNING;
constexpr auto kFault = v1::SEVERITY_FAULT;

constexpr uint64_t kLinkDownCode = 0x81078603;
constexpr int kMostCodesShown = 8;
constexpr size_t kLongestMessage = 200;

constexpr char kReset[] = "reset the chip (npu-smi set -t reset), or reboot the host";
constexpr char kService[] = "keep the chip out, and give the fault codes to the vendor";
constexpr char kLookUp[] = "see npu-smi info -t health, and look its codes up in Huawei's list";

struct GradeKind {
  const char* name;
  const char* list;  // In the vendor's file.
  const char* code;
  v1::Severity severity;
  const char* meaning;
  const char* advice;
};

// In the order of FaultGrade.
constexpr GradeKind kGrades[] = {
    {"NotHandle", "NotHandleFaultCodes", "ascend-harmless", kNotice, "a harmless fault", "nothing"},
    {"SubHealth", "SubHealthFaultCodes", "ascend-subhealth", kWarning,
     "the chip works, but may be slow", "run coordctl check if jobs on it lag"},
    {"RestartRequest", "RestartRequestCodes", "ascend-rerun", kNotice, "a program's request failed",
     "look for the error in the program, and run it again"},
    {"RestartBusiness", "RestartBusinessCodes", "ascend-rerun", kWarning,
     "a fault has ended the chip's job", "run the job again"},
    {"FreeRestartNPU", "FreeRestartNPUCodes", "ascend-reset", kFault,
     "the chip needs a reset once it is idle", kReset},
    {"RestartNPU", "RestartNPUCodes", "ascend-reset", kFault, "the chip needs a reset", kReset},
    {"PreSeparateNPU", "PreSeparateNPUCodes", "ascend-isolate", kFault,
     "the chip must take no new jobs", kService},
    {"SeparateNPU", "SeparateNPUCodes", "ascend-isolate", kFault, "the chip must be isolated",
     kService},
};

const GradeKind& KindOf(FaultGrade grade) { return kGrades[static_cast<int>(grade)]; }

// Codes that must not be mistaken for broken hardware, and a few that must not be missed.
FaultTable OwnTable() {
  using enum FaultGrade;
  return {{{0x80E21007, kNotHandle},
           {0xA4025021, kNotHandle},
           {0x80E01809, kNotHandle},
           {0x80E18400, kNotHandle},
           {0x80C98000, kRestartRequest},
           {0x80C98002, kRestartRequest},
           {0x80C98008, kRestartRequest},
           {0x80C98009, kRestartRequest},
           {0x80CB8002, kRestartRequest},
           {0x80CB8008, kRestartRequest},
           {0x80CB8009, kRestartRequest},
           {0x80E01801, kRestartBusiness},
           {0x8C084E00, kFreeRestartNpu},
           {0x8C03A000, kRestartNpu},
           {0x40F84E00, kRestartNpu},
           {0x80E18402, kSeparateNpu},
           {0x80E3A201, kSeparateNpu}}};
}

absl::StatusOr<FaultTable> ParseFaultTable(absl::string_view text) {
  google::protobuf::Struct json;
  const auto parsed = google::protobuf::util::JsonStringToMessage(
      std::string(absl::StripPrefix(text, kByteOrderMark)), &json);
  if (!parsed.ok())
    return absl::InvalidArgumentError("not a JSON object: " + Printable(parsed.ToString()));
  FaultTable table{.complete = true};
  // Of two lists that have a code, the later and worse one wins.
  for (size_t grade = 0; grade < std::size(kGrades); ++grade) {
    const auto list = json.fields().find(kGrades[grade].list);
    if (list == json.fields().end()) continue;
    bool valid = list->second.has_list_value();
    for (const google::protobuf::Value& item : list->second.list_value().values()) {
      uint64_t code = 0;
      valid = valid && absl::SimpleHexAtoi(item.string_value(), &code);
      table.grades[code] = static_cast<FaultGrade>(grade);
    }
    if (!valid) {
      return absl::InvalidArgumentError(
          absl::StrCat(kGrades[grade].list, " must be a list of hexadecimal codes in quotes"));
    }
  }
  if (!table.grades.empty()) return table;
  return absl::InvalidArgumentError(
      "expected the device plugin's faultCode.json, with lists such as SeparateNPUCodes");
}

bool IsLevel(const AscendReadings& readings, absl::string_view word) {
  return absl::EqualsIgnoreCase(readings.level, word);
}

// For when there are no codes, or ones that the table lacks.
v1::HealthProblem GradeLevel(const AscendReadings& readings, const FaultTable& table) {
  const std::string summary = "the chip's health is " + readings.level;
  if (IsLevel(readings, "Critical"))
    return MakeProblem("ascend-critical", kFault, summary, kService);
  if (IsLevel(readings, "Warning") || IsLevel(readings, "OK"))
    return MakeProblem("ascend-warning", kWarning, "the chip has a minor fault", kLookUp);
  if (table.complete && !readings.codes.empty()) {
    return MakeProblem("ascend-isolate", kFault,
                       "the chip must be isolated: it has a fault that the vendor does not list",
                       kService);
  }
  if (IsLevel(readings, "Alarm") || !readings.codes.empty())
    return MakeProblem("ascend-alarm", kFault, summary, kLookUp);
  return MakeProblem("ascend-unknown", kWarning, summary, kLookUp);
}

// Among faults, those that leave a quarantine are the worse.
int Weight(const v1::HealthProblem& problem) {
  return 2 * problem.severity() + (MayPass(problem) ? 0 : 1);
}

// The worst code decides. The level counts only where the codes do not explain it.
std::optional<v1::HealthProblem> GradeChip(const AscendReadings& readings,
                                           const FaultTable& table) {
  std::optional<FaultGrade> worst;
  bool unexplained = readings.codes.empty() && !readings.level.empty() && !IsLevel(readings, "OK");
  std::vector<std::string> evidence = {"health " + readings.level};
  for (const auto& [code, message] : readings.codes) {
    if (code == kLinkDownCode) continue;
    const auto listed = table.grades.find(code);
    if (listed == table.grades.end()) {
      unexplained = true;
    } else if (!worst || listed->second > *worst) {
      worst = listed->second;
    }
    if (evidence.size() > kMostCodesShown) continue;
    evidence.push_back(
        absl::StrFormat("%08X (%s)%s%s", code,
                        listed == table.grades.end() ? "not listed" : KindOf(listed->second).name,
                        message.empty() ? "" : ": ", Abbreviated(message, kLongestMessage)));
  }
  std::optional<v1::HealthProblem> problem;
  if (worst) {
    const GradeKind& kind = KindOf(*worst);
    problem = MakeProblem(kind.code, kind.severity,
                          absl::StrCat(kind.meaning, " (", kind.name, ")"), kind.advice);
  }
  if (unexplained) {
    const v1::HealthProblem by_level = GradeLevel(readings, table);
    if (!problem || Weight(by_level) > Weight(*problem)) problem = by_level;
  }
  if (problem) problem->mutable_evidence()->Assign(evidence.begin(), evidence.end());
  return problem;
}

Field FieldOf(Lines lines) {
  return lines.empty() ? Field() : SplitField(lines[0]).value_or(Field());
}

absl::Status TakeCodes(Lines& lines, std::vector<FaultCode>& codes) {
  if (FieldOf(lines).key != "error code") return absl::OkStatus();
  const std::string list = FieldOf(lines).value;
  const Line& line = TakeLine(lines);
  for (const absl::string_view word :
       absl::StrSplit(list, absl::ByAnyChar(" ,"), absl::SkipEmpty())) {
    if (absl::EqualsIgnoreCase(word, "NA")) continue;
    if (!absl::SimpleHexAtoi(word, &codes.emplace_back().code))
      return LineError(line, absl::StrCat(Quoted(word), " is not a fault code"));
  }
  if (FieldOf(lines).key != "error information") return absl::OkStatus();
  // Each further code has its message on a line without a key.
  size_t next = 0;
  do {
    if (next < codes.size()) codes[next++].message = FieldOf(lines).value;
    TakeLine(lines);
  } while (!lines.empty() && lines[0].text[0] == ':');
  return absl::OkStatus();
}

bool IsOneOf(const std::string& value, std::initializer_list<absl::string_view> words) {
  return std::ranges::count(words, absl::AsciiStrToLower(value)) > 0;
}

}  // namespace

absl::StatusOr<FaultTable> LoadFaultTable(const std::string& path) {
  if (path.empty()) return OwnTable();
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMiB));
  absl::StatusOr<FaultTable> table = ParseFaultTable(text);
  RETURN_IF_ERROR(WithContext(table.status(), path));
  return table;
}

HealthProblems GradeAscend(const AscendReadings& readings, const FaultTable& table) {
  HealthProblems found;
  if (std::optional<v1::HealthProblem> chip = GradeChip(readings, table)) found.push_back(*chip);
  const bool has_code = std::ranges::count(readings.codes, kLinkDownCode, &FaultCode::code) > 0;
  if (has_code || readings.link_down) {
    found.push_back(MakeProblem(kLinkDown, kFault, "the chip's RoCE link is down",
                                "check its cable, its optical module and the switch's port",
                                has_code ? "fault code 81078603" : "link status: DOWN"));
  } else if (!readings.network_failure.empty()) {
    found.push_back(MakeProblem(
        kUnreachable, kFault, "the chip's test of its RoCE network fails",
        "check its address, gateway and netdetect address with hccn_tool, and the switch",
        "net health status: " + Abbreviated(readings.network_failure, kLongestMessage)));
  }
  return found;
}

absl::StatusOr<bool> TakeAscendReadings(Lines& lines, AscendReadings& readings) {
  const Field field = FieldOf(lines);
  const bool is_level = IsOneOf(field.value, {"ok", "warning", "alarm", "critical", "unknown"});
  if (field.key == "health status" || (field.key == "health" && is_level)) {
    if (!is_level) return ForeignText(lines, "OK, Warning, Alarm, Critical or UNKNOWN");
    readings.level = field.value;
    TakeLine(lines);
    RETURN_IF_ERROR(TakeCodes(lines, readings.codes));
    return true;
  }
  if (field.key == "link status") {
    if (!IsOneOf(field.value, {"up", "down"})) return ForeignText(lines, "UP or DOWN");
    readings.link_down = IsOneOf(field.value, {"down"});
  } else if (field.key == "net health status") {
    if (field.value.empty()) return LineError(lines[0], "the status is cut off");
    // The last two are the states of a test that has yet to run.
    if (!IsOneOf(field.value, {"success", "healthy", "init", "detect ip set"}))
      readings.network_failure = field.value;
  } else {
    return false;
  }
  TakeLine(lines);
  return true;
}

}  // namespace coord
