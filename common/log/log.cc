#include "common/log/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "common/text/display.h"

namespace coord {
namespace {

spdlog::logger* logger = nullptr;

}  // namespace

void StartLogging(const char* program) {
  logger = new spdlog::logger(program, std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %n %l: %v");
}

void LogLine(Severity severity, absl::string_view line) {
  if (logger == nullptr) return;
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::info, spdlog::level::warn,
                                                   spdlog::level::err};
  const std::string text = Printable(line);
  logger->log(kLevels[static_cast<int>(severity)], spdlog::string_view_t(text));
}

}  // namespace coord
