// NVIDIA's errors in the kernel's log, as dmesg, journalctl and syslog print it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "common/health/problem.h"

namespace coord {

inline constexpr char kInitFailed[] = "init-failed";

// Whether one of XidLedger's problems says so, with Xid 79 or without.
bool IsOffTheBus(const v1::HealthProblem& problem);

// When a line was written, as far as it says.
struct LogStamp {
  std::optional<int64_t> wall_ns;    // Local time, unless it names a zone.
  std::optional<int64_t> uptime_ns;  // Since that boot.
};
// `now_ns` supplies the year that syslog leaves out.
LogStamp StampOf(absl::string_view line, int64_t now_ns);

// A quick test that fails for nearly every line which XidLedger would skip.
bool MayConcernCards(absl::string_view line);

// The kernel's first line, or journalctl's mark before it.
bool StartsBoot(absl::string_view line);

// The errors of one boot, one entry for each card and kind. Its size is bounded.
class XidLedger {
 public:
  // `line` is printable. `time_ns` is 0 where it is not known.
  void AddLine(absl::string_view line, int64_t time_ns);

  // One of NVML's events. The driver logs these too, and whichever comes second is not counted.
  void AddEvent(const std::string& bus_id, uint32_t xid, int64_t time_ns);

  // The lines so far are from before NVML was listened to, so no event will match them.
  void EndBacklog();

  void Clear();

  // A card has its bus id, and its UUID and serial number where the log gives them.
  HealthProblems Problems() const;

  // Both change when Problems() does: the first only for a new entry or another severity.
  uint64_t news() const { return news_; }
  uint64_t changes() const { return changes_; }

 private:
  struct Entry {
    v1::HealthProblem problem;
    int64_t lines_over_events = 0;
  };

  // Null once there are too many.
  Entry* Find(const std::string& bus_id, const v1::HealthProblem& graded);
  static void Count(Entry& entry, int64_t time_ns);
  void Log(const std::string& bus_id, const v1::HealthProblem& graded, absl::string_view line,
           int64_t time_ns, bool only_if_new = false);
  void ReadIdentity(absl::string_view line);

  std::map<std::pair<std::string, std::string>, Entry> entries_;  // By bus id and code.
  std::map<std::string, v1::CardIdentity> cards_;                 // By bus id.
  std::string named_;  // The card of the latest line that began a message of several.
  uint64_t news_ = 0;
  uint64_t changes_ = 0;
};

}  // namespace coord
