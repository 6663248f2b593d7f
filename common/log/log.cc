#include "common/log/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"
#include "common/text/json.h"

namespace coord {
namespace {

spdlog::logger* logger = nullptr;
LogFormat log_format = LogFormat::kText;

// The members that follow the time, the level and the program.
std::string JsonMembers(absl::string_view text) {
  std::string subject;
  const std::vector<absl::string_view> words =
      absl::StrSplit(text, absl::MaxSplits(absl::ByAnyChar(" :,'"), 2));
  if (words.size() == 3 && !words[1].empty()) {
    const absl::string_view number = words[1].substr(0, words[1].find('-'));
    if (uint64_t job = 0;
        (words[0] == "job" || words[0] == "run") && absl::SimpleAtoi(number, &job)) {
      subject = absl::StrCat(R"("job":)", job, ",");
    } else if (words[0] == "node") {
      subject = absl::StrCat(R"("node":)", JsonString(words[1]), ",");
    }
  }
  return absl::StrCat(subject, R"("message":)", JsonString(text));
}

}  // namespace

void StartLogging(const char* program, LogFormat format) {
  log_format = format;
  logger = new spdlog::logger(program, std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern(format == LogFormat::kJson
                          ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l","program":"%n",%v})"
                          : "%Y-%m-%dT%H:%M:%S.%e%z %n %l: %v");
}

void LogLine(Severity severity, absl::string_view line) {
  if (logger == nullptr) return;
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::info, spdlog::level::warn,
                                                   spdlog::level::err};
  std::string text = Printable(line);
  if (log_format == LogFormat::kJson) text = JsonMembers(text);
  logger->log(kLevels[static_cast<int>(severity)], spdlog::string_view_t(text));
}

}  // namespace coord
