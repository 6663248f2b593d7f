#include "agent/executor/limits.h"

#include <grp.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::executor {
namespace {

struct Item {
  const char* name;
  int resource;
  rlim_t unit;
};

constexpr Item kItems[] = {{"as", RLIMIT_AS, kKiB},           {"core", RLIMIT_CORE, kKiB},
                           {"cpu", RLIMIT_CPU, 60},           {"data", RLIMIT_DATA, kKiB},
                           {"fsize", RLIMIT_FSIZE, kKiB},     {"locks", RLIMIT_LOCKS, 1},
                           {"memlock", RLIMIT_MEMLOCK, kKiB}, {"msgqueue", RLIMIT_MSGQUEUE, 1},
                           {"nofile", RLIMIT_NOFILE, 1},      {"nproc", RLIMIT_NPROC, 1},
                           {"rtprio", RLIMIT_RTPRIO, 1},      {"sigpending", RLIMIT_SIGPENDING, 1},
                           {"stack", RLIMIT_STACK, kKiB}};

// A later one beats an earlier one, wherever their lines are.
enum class Domain { kOthers, kEveryone, kGroup, kUser };

// "LOW:HIGH", "LOW:", or ":EXACT".
bool InRange(absl::string_view range, uint32_t id) {
  const std::pair<absl::string_view, absl::string_view> ends = absl::StrSplit(range, ':');
  uint32_t low = 0;
  uint32_t high = UINT32_MAX;
  return absl::SimpleAtoi(ends.first.empty() ? ends.second : ends.first, &low) &&
         (ends.second.empty() || absl::SimpleAtoi(ends.second, &high)) && low <= id && id <= high;
}

Domain Match(absl::string_view domain, const Account& account, const std::vector<gid_t>& groups) {
  if (domain == "*") return Domain::kEveryone;
  const bool is_range = absl::StrContains(domain, ':');
  if (!absl::ConsumePrefix(&domain, "@")) {
    const bool matches = is_range ? InRange(domain, account.uid) : domain == account.name;
    return matches ? Domain::kUser : Domain::kOthers;
  }
  bool matches = false;
  if (!is_range) {
    const group* named = getgrnam(std::string(domain).c_str());
    matches = named != nullptr && std::ranges::count(groups, named->gr_gid) > 0;
  } else if (absl::StartsWith(domain, ":")) {
    matches = std::ranges::any_of(groups, [domain](gid_t id) { return InRange(domain, id); });
  } else {
    matches = InRange(domain, account.gid);
  }
  return matches ? Domain::kGroup : Domain::kOthers;
}

std::optional<rlim_t> ParseValue(absl::string_view text, rlim_t unit) {
  if (text == "-1" || absl::EqualsIgnoreCase(text, "unlimited") ||
      absl::EqualsIgnoreCase(text, "infinity")) {
    return RLIM_INFINITY;
  }
  uint64_t value = 0;
  if (!absl::SimpleAtoi(text, &value)) return std::nullopt;
  return value > RLIM_INFINITY / unit ? RLIM_INFINITY : value * unit;
}

}  // namespace

std::string ReadLimitsFiles() {
  const std::string directory = "/etc/security/limits.d/";
  std::vector<std::string> names = ListDirectory(directory).value_or(std::vector<std::string>());
  std::ranges::sort(names);
  std::string text = ReadFile("/etc/security/limits.conf").value_or("");
  for (const std::string& name : names) {
    if (absl::EndsWith(name, ".conf"))
      absl::StrAppend(&text, "\n", ReadFile(directory + name).value_or(""));
  }
  return text;
}

Limits ParseLimits(absl::string_view text, const Account& account,
                   const std::vector<gid_t>& groups) {
  std::map<Domain, Limits> by_domain;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    absl::ConsumePrefix(&line, kByteOrderMark);
    const std::vector<absl::string_view> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    const Domain domain = words.size() < 2 ? Domain::kOthers : Match(words[0], account, groups);
    if (domain == Domain::kOthers) continue;
    if (words.size() == 2 && words[1] == "-" && domain != Domain::kEveryone) return {};  // Exempt.
    if (words.size() < 4) continue;
    const auto* item = std::ranges::find_if(
        kItems, [&](const Item& known) { return absl::EqualsIgnoreCase(known.name, words[2]); });
    if (item == std::end(kItems)) continue;
    const std::optional<rlim_t> value = ParseValue(words[3], item->unit);
    if (!value) continue;
    Limit& limit = by_domain[domain][item->resource];
    if (words[1] == "-" || absl::EqualsIgnoreCase(words[1], "soft")) limit.soft = value;
    if (words[1] == "-" || absl::EqualsIgnoreCase(words[1], "hard")) limit.hard = value;
  }
  Limits limits;
  for (const auto& [domain, own] : by_domain) {
    for (const auto& [resource, limit] : own) {
      if (limit.soft) limits[resource].soft = limit.soft;
      if (limit.hard) limits[resource].hard = limit.hard;
    }
  }
  return limits;
}

void ApplyLimits(const Limits& limits) {
  for (const auto& [resource, limit] : limits) {
    rlimit now{};
    getrlimit(resource, &now);
    rlimit wanted{limit.soft.value_or(now.rlim_cur), limit.hard.value_or(now.rlim_max)};
    if (resource == RLIMIT_MEMLOCK)
      wanted = {std::max(wanted.rlim_cur, now.rlim_cur), std::max(wanted.rlim_max, now.rlim_max)};
    // In a container, even root may be unable to raise a hard limit.
    for (const rlim_t hard : {wanted.rlim_max, std::min(wanted.rlim_max, now.rlim_max)}) {
      const rlimit attempt{std::min(wanted.rlim_cur, hard), hard};
      if (setrlimit(resource, &attempt) == 0) break;
    }
  }
}

}  // namespace coord::executor
