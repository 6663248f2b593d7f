#include "coordctl/request/upload.h"

#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "coord/v1/task.pb.h"

namespace coord::cli {
namespace {

// More than the encoding adds to each file, so that the limit is known before anything is read.
constexpr size_t kBytesPerEntry = 256;

absl::Status ListFiles(const std::string& root, const std::string& prefix, v1::Upload& upload,
                       size_t& total) {
  ASSIGN_OR_RETURN(std::vector<std::string> names, ListDirectory(root + prefix));
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (name == ".git" || name == "__pycache__") continue;
    const std::string path = prefix + name;
    struct stat facts {};
    if (lstat((root + path).c_str(), &facts) != 0)
      return ErrnoError(absl::StrCat("cannot read ", root, path));
    if (!S_ISDIR(facts.st_mode) && !S_ISREG(facts.st_mode) && !S_ISLNK(facts.st_mode)) continue;
    total += kBytesPerEntry + path.size() + (S_ISDIR(facts.st_mode) ? 0 : facts.st_size);
    if (total > kMaxUploadBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the limit of ", FormatBytes(kMaxUploadBytes), " is passed at ", Quoted(path), " (",
          FormatBytes(facts.st_size),
          "); upload only code, and keep data and environments where the hosts can read them"));
    }
    v1::Upload::File& file = *upload.add_files();
    file.set_path(path);
    file.set_mode(facts.st_mode);
    if (S_ISDIR(facts.st_mode)) RETURN_IF_ERROR(ListFiles(root, path + "/", upload, total));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> PackUpload(const std::string& directory) {
  const std::string root = directory + "/";
  v1::Upload upload;
  size_t total = 0;
  RETURN_IF_ERROR(ListFiles(root, "", upload, total));
  if (upload.files().empty()) return absl::InvalidArgumentError(directory + " is empty");
  for (v1::Upload::File& file : *upload.mutable_files()) {
    const std::string path = root + file.path();
    if (S_ISREG(file.mode())) {
      ASSIGN_OR_RETURN(*file.mutable_content(), ReadFile(path, kMaxUploadBytes));
    } else if (S_ISLNK(file.mode())) {
      char target[PATH_MAX];
      const ssize_t length = readlink(path.c_str(), target, sizeof target);
      if (length < 0) return ErrnoError("cannot read " + path);
      file.set_content(target, length);
    }
  }
  return upload.SerializeAsString();
}

}  // namespace coord::cli
