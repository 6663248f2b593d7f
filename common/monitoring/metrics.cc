#include "common/monitoring/metrics.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "common/flags/flags.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord {

Metrics& Metrics::Family(absl::string_view name, absl::string_view help) {
  family_ = std::string(name);
  absl::StrAppend(&text_, "# HELP ", name, " ", help, "\n# TYPE ", name,
                  absl::EndsWith(name, "_total") ? " counter\n" : " gauge\n");
  return *this;
}

void Metrics::Add(double value, Labels labels) {
  text_ += family_;
  const char* separator = "{";
  for (const auto& [name, label] : labels) {
    absl::StrAppend(&text_, std::exchange(separator, ","), name, "=\"",
                    absl::StrReplaceAll(Printable(label), {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
  }
  absl::StrAppendFormat(&text_, "%s %.15g\n", labels.size() == 0 ? "" : "}", value);
}

void AddProcessMetrics(Metrics& metrics, int64_t started_ns, const std::string& state_directory) {
  metrics.Family("coord_build_info", "The daemon's version.").Add(1, {{"version", kVersion}});
  metrics.Family("process_start_time_seconds", "When the daemon started.").Add(started_ns / 1e9);
  if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) == 0) {
    metrics.Family("process_cpu_seconds_total", "The daemon's CPU time, without its children's.")
        .Add(absl::ToDoubleSeconds(absl::DurationFromTimeval(usage.ru_utime) +
                                   absl::DurationFromTimeval(usage.ru_stime)));
  }
  const std::vector<std::string> pages =
      absl::StrSplit(ReadFile("/proc/self/statm").value_or(""), ' ');
  if (double resident = 0; pages.size() > 1 && absl::SimpleAtod(pages[1], &resident)) {
    metrics.Family("process_resident_memory_bytes", "The daemon's resident memory.")
        .Add(resident * getpagesize());
  }
  if (const auto descriptors = ListDirectory("/proc/self/fd"); descriptors.ok()) {
    metrics.Family("process_open_fds", "The daemon's open descriptors.").Add(descriptors->size());
  }
  if (struct statvfs disk{}; statvfs(state_directory.c_str(), &disk) == 0) {
    metrics.Family("coord_state_free_bytes", "Room on the disk of the state directory.")
        .Add(static_cast<double>(disk.f_bavail) * disk.f_frsize);
  }
}

}  // namespace coord
