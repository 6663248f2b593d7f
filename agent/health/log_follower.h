#pragma once

#include <sys/types.h>

#include <string>

#include "common/health/kernel_log.h"
#include "common/os/fd.h"
#include "common/status/status.h"

namespace coord::health {

// Reads what is new in /dev/kmsg, or in a file that syslog writes and rotates. Never waits.
class LogFollower {
 public:
  explicit LogFollower(std::string path) : path_(std::move(path)) {}

  // Adds this boot's lines to `ledger`, and empties it at a new boot's first line.
  // After an error, the next call tries again.
  absl::Status Read(XidLedger& ledger);

 private:
  absl::Status Open();
  absl::Status Drain(XidLedger& ledger);
  void AddRecord(absl::string_view record, XidLedger& ledger) const;
  void AddLine(absl::string_view line, XidLedger& ledger) const;

  const std::string path_;
  Fd fd_;
  bool is_device_ = false;
  ino_t inode_ = 0;
  off_t offset_ = 0;
  std::string unfinished_;
  bool backlog_ = true;  // The lines were there before, and must say how old they are.
};

}  // namespace coord::health
