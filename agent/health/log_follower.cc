#include "agent/health/log_follower.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::health {
namespace {

constexpr size_t kLongestLine = 8 * kKiB;  // No record of /dev/kmsg is longer.
// Of one call, so that a flood cannot hold up the sampling of the cards.
constexpr off_t kMostBytes = 32 * kMiB;
constexpr int64_t kSecond = 1'000'000'000;

// The kernel stamps its lines with a clock that, like this one, stands still during a suspend.
int64_t KernelLogNanos() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace

absl::Status LogFollower::Open() {
  ASSIGN_OR_RETURN(fd_, OpenFile(path_, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  struct stat file {};
  fstat(fd_.get(), &file);
  is_device_ = S_ISCHR(file.st_mode);
  inode_ = file.st_ino;
  offset_ = std::max<off_t>(0, file.st_size - kMostBytes / 2);
  if (offset_ > 0) lseek(fd_.get(), offset_, SEEK_SET);
  unfinished_.clear();
  return absl::OkStatus();
}

absl::Status LogFollower::Read(XidLedger& ledger) {
  if (!fd_.valid()) RETURN_IF_ERROR(Open());
  RETURN_IF_ERROR(Drain(ledger));
  if (std::exchange(backlog_, false)) ledger.EndBacklog();
  // Rotated: by renaming, or by copying and truncating.
  if (struct stat file{};
      !is_device_ && stat(path_.c_str(), &file) == 0 &&
      (file.st_ino != inode_ || (S_ISREG(file.st_mode) && file.st_size < offset_))) {
    RETURN_IF_ERROR(Open());
    return Drain(ledger);
  }
  return absl::OkStatus();
}

absl::Status LogFollower::Drain(XidLedger& ledger) {
  char buffer[kLongestLine];
  for (const off_t limit = offset_ + kMostBytes; offset_ < limit;) {
    const ssize_t count = read(fd_.get(), buffer, sizeof buffer);
    // EPIPE: the kernel has overwritten records, and goes on with the oldest that it has.
    if (count < 0 && (errno == EPIPE || errno == EINTR)) continue;
    if (count == 0 || (count < 0 && errno == EAGAIN)) break;
    if (count < 0) return ErrnoError("cannot read " + path_);
    offset_ += count;
    absl::string_view text(buffer, count);
    if (is_device_) {
      AddRecord(text, ledger);
      continue;
    }
    for (size_t end = 0; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1)) {
      absl::StrAppend(&unfinished_, text.substr(0, end));
      AddLine(unfinished_, ledger);
      unfinished_.clear();
    }
    if (unfinished_.size() < kLongestLine) absl::StrAppend(&unfinished_, text);
  }
  return absl::OkStatus();
}

// "LEVEL,SEQUENCE,MICROSECONDS,FLAGS;message\n", in which a line break is written \x0a.
void LogFollower::AddRecord(absl::string_view record, XidLedger& ledger) const {
  if (!MayConcernCards(record)) return;
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(record.substr(0, record.find('\n')), absl::MaxSplits(';', 1));
  const std::vector<absl::string_view> header = absl::StrSplit(parts.first, ',');
  int64_t micros = 0;
  if (header.size() < 3 || !absl::SimpleAtoi(header[2], &micros)) return;
  const int64_t age_ns = backlog_ ? std::max<int64_t>(0, KernelLogNanos() - micros * 1000) : 0;
  for (const absl::string_view line : absl::StrSplit(parts.second, "\\x0a")) {
    ledger.AddLine(
        absl::StrFormat("[%d.%06d] %s", micros / 1'000'000, micros % 1'000'000, Printable(line)),
        WallNanos() - age_ns);
  }
}

void LogFollower::AddLine(absl::string_view line, XidLedger& ledger) const {
  if (StartsBoot(line)) ledger.Clear();
  if (!MayConcernCards(line)) return;
  const int64_t now_ns = WallNanos();
  const int64_t uptime_ns = KernelLogNanos();
  const int64_t boot_ns = now_ns - uptime_ns;
  const LogStamp stamp = StampOf(line, now_ns);
  // Syslog may not have written this boot's first line yet. The kernel's own clock drifts.
  if (stamp.wall_ns ? *stamp.wall_ns < boot_ns - kSecond
                    : stamp.uptime_ns > uptime_ns + uptime_ns / 100 + 60 * kSecond) {
    return;
  }
  const int64_t stamped_ns = stamp.wall_ns.value_or(boot_ns + stamp.uptime_ns.value_or(uptime_ns));
  ledger.AddLine(Printable(absl::StripSuffix(line, "\r")),
                 backlog_ ? std::min(stamped_ns, now_ns) : now_ns);
}

}  // namespace coord::health
