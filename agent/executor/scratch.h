#pragma once

#include <ctime>
#include <string>

#include "agent/executor/privilege.h"
#include "common/job/directories.h"
#include "common/os/fd.h"
#include "common/status/status.h"
#include "coord/v1/task.pb.h"

namespace coord::executor {

// A task's private directory for the job's user.
class Scratch {
 public:
  static absl::StatusOr<Scratch> Create(std::string path, const JobUser& user);

  absl::Status WriteFiles(const v1::Task& task);

  // Unpacks a serialised Upload into upload_directory().
  absl::Status Unpack(int upload_fd);
  std::string upload_directory() const { return UploadDirectory(path_); }

  // Removes all but the files that the job made or changed, which may be its results.
  // Returns whether nothing is left.
  bool Remove() const;

 private:
  Scratch(std::string path, const JobUser& user)
      : path_(std::move(path)), user_(user), unpacked_at_(std::time(nullptr) - 2) {}

  absl::Status Fill(const std::function<absl::Status()>& create_files);

  std::string path_;
  JobUser user_;
  Fd manifest_;  // The paths that we have created, if any, each ending in a null.
  // Those files are dated this, which no later write can be.
  std::time_t unpacked_at_;
};

}  // namespace coord::executor
