#include "coordctl/output/report_file.h"

#include <sys/stat.h>

#include "common/os/file.h"
#include "coordctl/output/console.h"

namespace coord::cli {

absl::Status CheckWritable(const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  struct stat about {};
  if (stat(path.c_str(), &about) == 0) {
    // Closing a pipe would end its reader.
    return S_ISFIFO(about.st_mode) ? absl::OkStatus() : OpenFile(path, O_WRONLY).status();
  }
  // A link to nothing cannot be tried without leaving a file behind.
  if (lstat(path.c_str(), &about) == 0) return absl::OkStatus();
  RETURN_IF_ERROR(OpenFile(path, O_WRONLY | O_CREAT | O_EXCL).status());
  unlink(path.c_str());
  return absl::OkStatus();
}

absl::StatusOr<Fd> StartReport(const std::string& path) {
  return OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
}

absl::Status SaveReport(const std::string& path, absl::string_view content) {
  ASSIGN_OR_RETURN(const Fd file, StartReport(path));
  RETURN_IF_ERROR(WithContext(WriteAll(file.get(), content), path));
  Say("wrote ", path);
  return absl::OkStatus();
}

}  // namespace coord::cli
