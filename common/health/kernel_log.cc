#include "common/health/kernel_log.h"

#include <re2/re2.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/hardware/identity.h"
#include "common/health/nvidia.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr char kOffBus[] = "off-bus";
constexpr size_t kMostEntries = 256;  // And as many again for faults.
constexpr int kEvidenceLines = 4;     // The first, and the latest.
constexpr size_t kLongestEvidence = 300;

// Xid lines leave out the function, which is 0 for every GPU.
std::string FullBusId(const std::string& address) { return ParseBusId(address + ".0"); }

// `date` is as in 2025-3-14, and `offset` may be empty.
std::optional<int64_t> ParseTime(absl::string_view date, const std::string& time,
                                 const std::string& offset, absl::TimeZone local) {
  // Abseil reads these itself. It leaves %F, %T and %b to strptime, which is slow.
  const char* format = offset.empty() ? "%Y-%m-%d %H:%M:%S" : "%Y-%m-%d %H:%M:%S%Ez";
  absl::Time parsed;
  if (!absl::ParseTime(format, absl::StrCat(date, " ", time, offset), local, &parsed, nullptr))
    return std::nullopt;
  return absl::ToUnixNanos(parsed);
}

// From 1; 0 if `name`, a capital and two small letters, is no month's.
size_t MonthNumber(absl::string_view name) {
  const size_t at = absl::string_view("JanFebMarAprMayJunJulAugSepOctNovDec").find(name);
  return at == absl::string_view::npos ? 0 : at / 3 + 1;
}

v1::HealthProblem GradeSwitchError(const std::string& bus_id, uint32_t sxid, bool fatal) {
  return MakeProblem(
      absl::StrCat("sxid-", sxid), fatal ? v1::SEVERITY_FAULT : v1::SEVERITY_NOTICE,
      absl::StrCat("SXid ", sxid, ": a ", fatal ? "fatal" : "non-fatal",
                   " error of the NVSwitch at ", bus_id),
      fatal ? "reset all cards and switches together, or reboot the host" : "nothing");
}

}  // namespace

bool IsOffTheBus(const v1::HealthProblem& problem) {
  return problem.code() == kOffBus || XidOf(problem) == kXidOffTheBus;
}

LogStamp StampOf(absl::string_view line, int64_t now_ns) {
  static constexpr LazyRE2 kIso = {
      R"((\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,]\d+)?(Z|[-+]\d\d:?\d\d)?)"};
  static constexpr LazyRE2 kDated = {
      R"(([A-Z][a-z]{2}) +(\d{1,2}) (\d\d:\d\d:\d\d)(?:\.\d+)?(?: (\d{4})\])?)"};
  static constexpr LazyRE2 kUptime = {R"(\[ *(\d{1,9}\.\d+)\])"};
  const absl::string_view start = line.substr(0, line.find("NVRM"));
  const re2::StringPiece prefix(start.data(), start.size());
  LogStamp stamp;
  if (double seconds = 0; RE2::PartialMatch(prefix, *kUptime, &seconds))
    stamp.uptime_ns = absl::ToInt64Nanoseconds(absl::Seconds(seconds));
  std::string day;
  std::string time;
  std::string zone;
  std::string month;
  std::string year;
  const absl::TimeZone local = absl::LocalTimeZone();
  if (RE2::PartialMatch(prefix, *kIso, &day, &time, &zone)) {
    stamp.wall_ns = ParseTime(day, time, zone, local);
  } else if (RE2::PartialMatch(prefix, *kDated, &month, &day, &time, &year)) {
    const auto in = [&](const absl::AlphaNum& a_year) {
      return ParseTime(absl::StrCat(a_year, "-", MonthNumber(month), "-", day), time, "", local);
    };
    const absl::Time tomorrow = absl::FromUnixNanos(now_ns) + absl::Hours(24);
    const int64_t this_year = absl::ToCivilYear(tomorrow, local).year();
    stamp.wall_ns = year.empty() ? in(this_year) : in(year);
    if (year.empty() && stamp.wall_ns > absl::ToUnixNanos(tomorrow))
      stamp.wall_ns = in(this_year - 1);
  }
  return stamp;
}

bool MayConcernCards(absl::string_view line) {
  return absl::StrContains(line, "NVRM") || absl::StrContains(line, "Xid");
}

bool StartsBoot(absl::string_view line) {
  return absl::StrContains(line, "] Linux version ") ||
         absl::StrContains(line, "kernel: Linux version ") ||
         absl::StartsWith(line, "Linux version ") || absl::StartsWith(line, "-- Boot ") ||
         absl::StartsWith(line, "-- Reboot --");
}

void XidLedger::AddLine(absl::string_view line, int64_t time_ns) {
#define COORD_ADDRESS R"(([[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}))"
  static constexpr LazyRE2 kXid = {R"(\bXid \((?:PCI:)?)" COORD_ADDRESS R"([^)]*\): (\d+)\b(.*))"};
  static constexpr LazyRE2 kCause = {R"(caused by previous Xid (\d+))"};
  // The other lines about one error have no such word.
  static constexpr LazyRE2 kSwitch = {R"(SXid \(PCI:)" COORD_ADDRESS
                                      R"([^)]*\): (\d+), (Fatal|Non-fatal))"};
  static constexpr LazyRE2 kAboutCard = {
      R"(NVRM: (?:The NVIDIA )?GPU (?:at )?(?:PCI:)?)" COORD_ADDRESS};
#undef COORD_ADDRESS
  const re2::StringPiece text(line.data(), line.size());
  std::string address;
  std::string rest;
  uint32_t number = 0;
  if (RE2::PartialMatch(text, *kXid, &address, &number, &rest)) {
    Log(FullBusId(address), GradeXid(number, rest), line, time_ns);
    // The log may have lost the line of the cause itself.
    if (RE2::PartialMatch(rest, *kCause, &number))
      Log(FullBusId(address), GradeXid(number, ""), line, time_ns, /*only_if_new=*/true);
    return;
  }
  if (RE2::PartialMatch(text, *kSwitch, &address, &number, &rest))
    return Log("", GradeSwitchError(FullBusId(address), number, rest == "Fatal"), line, time_ns);

  if (RE2::PartialMatch(text, *kAboutCard, &address)) named_ = FullBusId(address);
  if (named_.empty()) return;
  ReadIdentity(line);
  if (absl::StrContains(line, "fallen off the bus")) {
    // Mostly this repeats an Xid 79. A card that is gone when the driver starts gets none.
    if (entries_.contains({named_, GradeXid(kXidOffTheBus, "").code()})) return;
    v1::HealthProblem problem = LostCard("");
    problem.set_code(kOffBus);
    problem.set_summary("the card has fallen off the bus");
    Log(named_, problem, line, time_ns);
  } else if (absl::StrContains(line, "RmInitAdapter failed")) {
    // The driver tries again whenever the card is opened, and may then succeed.
    Log(named_,
        MakeProblem(kInitFailed, v1::SEVERITY_WARNING, "the driver has failed to start the card",
                    "reboot the host if the card is missing from nvidia-smi"),
        line, time_ns);
  }
}

void XidLedger::ReadIdentity(absl::string_view line) {
  static constexpr LazyRE2 kUuid = {R"(NVRM: GPU at .*: (GPU-[-[:xdigit:]]{36}))"};
  static constexpr LazyRE2 kSerial = {R"(NVRM: GPU Board Serial Number: (\w{1,40}))"};
  if (cards_.size() >= kMostEntries) return;
  const re2::StringPiece text(line.data(), line.size());
  std::string value;
  if (RE2::PartialMatch(text, *kUuid, &value)) cards_[named_].set_uuid(value);
  if (RE2::PartialMatch(text, *kSerial, &value) && value != "0") cards_[named_].set_serial(value);
}

XidLedger::Entry* XidLedger::Find(const std::string& bus_id, const v1::HealthProblem& graded) {
  const std::pair key(bus_id, graded.code());
  if (!entries_.contains(key) && entries_.size() >= (IsFault(graded) ? 2 : 1) * kMostEntries)
    return nullptr;
  const auto [found, is_new] = entries_.try_emplace(key, Entry{graded});
  v1::HealthProblem& problem = found->second.problem;
  if (is_new) problem.clear_count();
  if (XidOf(graded) == kXidOffTheBus) entries_.erase({bus_id, kOffBus});
  if (is_new || problem.severity() != graded.severity()) ++news_;
  problem.set_severity(graded.severity());
  problem.set_summary(graded.summary());
  problem.set_advice(graded.advice());
  ++changes_;
  return &found->second;
}

void XidLedger::Count(Entry& entry, int64_t time_ns) {
  v1::HealthProblem& problem = entry.problem;
  if (problem.count() == 0) problem.set_first_seen_ns(time_ns);
  problem.set_last_seen_ns(time_ns);
  problem.set_count(problem.count() + 1);
}

void XidLedger::Log(const std::string& bus_id, const v1::HealthProblem& graded,
                    absl::string_view line, int64_t time_ns, bool only_if_new) {
  if (only_if_new && entries_.contains({bus_id, graded.code()})) return;
  Entry* entry = Find(bus_id, graded);
  if (entry == nullptr) return;
  if (entry->lines_over_events++ >= 0) Count(*entry, time_ns);
  auto& evidence = *entry->problem.mutable_evidence();
  if (evidence.size() == kEvidenceLines) evidence.DeleteSubrange(1, 1);
  evidence.Add(Abbreviated(line, kLongestEvidence));
}

void XidLedger::AddEvent(const std::string& bus_id, uint32_t xid, int64_t time_ns) {
  // The event does not say which action. That is read from the card itself.
  if (xid == kXidRecoveryAction) return;
  Entry* entry = Find(bus_id, GradeXid(xid, ""));
  if (entry == nullptr || entry->lines_over_events-- > 0) return;
  Count(*entry, time_ns);
  // With its time, so that a later event never looks like this one.
  if (entry->problem.evidence().empty()) {
    entry->problem.add_evidence(absl::FormatTime("reported by NVML at %F %H:%M:%E3S UTC",
                                                 absl::FromUnixNanos(time_ns),
                                                 absl::UTCTimeZone()));
  }
}

void XidLedger::EndBacklog() {
  for (auto& [key, entry] : entries_) entry.lines_over_events = 0;
}

void XidLedger::Clear() {
  entries_.clear();
  cards_.clear();
  named_.clear();
  ++news_;
}

HealthProblems XidLedger::Problems() const {
  HealthProblems problems;
  for (const auto& [key, entry] : entries_) {
    v1::HealthProblem& problem = problems.emplace_back(entry.problem);
    if (key.first.empty()) continue;
    if (cards_.contains(key.first)) *problem.mutable_card() = cards_.at(key.first);
    problem.mutable_card()->set_bus_id(key.first);
  }
  return problems;
}

}  // namespace coord
