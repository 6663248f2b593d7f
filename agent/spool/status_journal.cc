#include "agent/spool/status_journal.h"

#include <cstdio>
#include <cstring>

#include "agent/spool/layout.h"
#include "common/os/file.h"

namespace coord::spool {

absl::Status ReserveStatus(const std::string& task_directory, size_t ranks) {
  const std::string path = task_directory + kUnusedStatusFile;
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT));
  const auto bytes = static_cast<off_t>((16 + 8 * ranks) * kKiB);
  const bool full = fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, bytes) != 0 &&
                    (errno == ENOSPC || errno == EDQUOT);
  return full ? ErrnoError("cannot create " + path) : absl::OkStatus();
}

absl::Status BeginStatus(const std::string& task_directory) {
  const std::string path = task_directory + kStatusFile;
  if (rename((task_directory + kUnusedStatusFile).c_str(), path.c_str()) == 0)
    return absl::OkStatus();
  return ErrnoError("cannot create " + path);
}

absl::Status AppendStatus(const std::string& task_directory, const v1::TaskStatus& status) {
  ASSIGN_OR_RETURN(const Fd file,
                   OpenFile(task_directory + kStatusFile, O_WRONLY | O_CREAT | O_APPEND));
  const auto length = static_cast<uint32_t>(status.ByteSizeLong());
  std::string record(reinterpret_cast<const char*>(&length), sizeof length);
  status.AppendToString(&record);
  return AppendWhole(file.get(), record);
}

std::optional<v1::TaskStatus> ReadNewStatus(const std::string& task_directory, size_t& offset) {
  const absl::StatusOr<Fd> file = OpenFile(task_directory + kStatusFile, O_RDONLY);
  if (!file.ok()) return std::nullopt;
  lseek(file->get(), static_cast<off_t>(offset), SEEK_SET);
  const std::string news = ReadAll(file->get(), SIZE_MAX).value_or("");
  std::optional<absl::string_view> latest;
  uint32_t length = 0;
  for (absl::string_view rest = news; rest.size() >= sizeof length;) {
    std::memcpy(&length, rest.data(), sizeof length);
    // A loss of power can leave zeros at the end of a file.
    if (length == 0 || rest.size() < sizeof length + length) break;
    latest = rest.substr(sizeof length, length);
    rest.remove_prefix(sizeof length + length);
    offset += sizeof length + length;
  }
  v1::TaskStatus status;
  if (!latest || !status.ParseFromArray(latest->data(), static_cast<int>(latest->size()))) {
    return std::nullopt;
  }
  return status;
}

}  // namespace coord::spool
