#include "agent/spool/status_journal.h"

#include <cstdio>
#include <cstring>

#include "agent/spool/layout.h"
#include "common/os/file.h"

namespace coord::spool {
namespace {

// Space for so many is reserved before it is known how many there are.
constexpr size_t kUsualRanks = 32;
// Enough for the ranks that fail first.
constexpr size_t kLastWordsBytes = 24 * kKiB;

// What a task's whole life takes, without last words.
size_t EssentialBytes(size_t ranks) { return 8 * kKiB + 512 * ranks; }

// False only if the disk is full. Not every file system can reserve.
bool Reserve(const Fd& file, size_t bytes) {
  return fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes)) == 0 ||
         (errno != ENOSPC && errno != EDQUOT);
}

absl::Status ReserveFor(const std::string& path, size_t ranks) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT));
  if (Reserve(file, EssentialBytes(ranks) + kLastWordsBytes)) return absl::OkStatus();
  return ErrnoError("cannot create " + path);
}

// Last words must not take the space that the rest of the task's life needs.
void FitLastWords(const Fd& file, size_t ranks, v1::TaskStatus& changes) {
  size_t words = 0;
  for (v1::RankStatus& rank : *changes.mutable_ranks()) {
    const size_t size = rank.last_words().text().size();
    if (size == 0) continue;
    if (Reserve(file, lseek(file.get(), 0, SEEK_END) + words + size + EssentialBytes(ranks))) {
      words += size;
    } else {
      rank.mutable_last_words()->set_text("(not kept: the node's disk is full)\n");
    }
  }
}

void Apply(v1::TaskStatus changes, v1::TaskStatus& status) {
  auto& ranks = *status.mutable_ranks();
  int place = 0;
  for (v1::RankStatus& changed : *changes.mutable_ranks()) {
    while (place < ranks.size() && ranks[place].rank() != changed.rank()) ++place;
    if (place == ranks.size()) ranks.Add();
    ranks[place++] = std::move(changed);
  }
  changes.mutable_ranks()->Swap(&ranks);
  status = std::move(changes);
}

}  // namespace

absl::Status ReserveStatus(const std::string& task_directory) {
  return ReserveFor(task_directory + kUnusedStatusFile, kUsualRanks);
}

absl::Status StatusWriter::Begin() {
  const std::string path = directory_ + kStatusFile;
  if (rename((directory_ + kUnusedStatusFile).c_str(), path.c_str()) != 0)
    return ErrnoError("cannot create " + path);
  begun_ = true;
  return ranks_ > kUsualRanks ? ReserveFor(path, ranks_) : absl::OkStatus();
}

absl::Status StatusWriter::Append(const v1::TaskStatus& status) {
  v1::TaskStatus changes = status;
  changes.clear_ranks();
  std::vector<std::string> ranks;
  for (const v1::RankStatus& rank : status.ranks()) {
    const size_t place = ranks.size();
    ranks.push_back(rank.SerializeAsString());
    if (place >= written_.size() || ranks[place] != written_[place]) *changes.add_ranks() = rank;
  }
  // Changes alone mean nothing, so a journal that someone has removed is not made again.
  const int create = begun_ ? 0 : O_CREAT;
  ASSIGN_OR_RETURN(const Fd file, OpenFile(directory_ + kStatusFile, O_WRONLY | O_APPEND | create));
  FitLastWords(file, ranks_, changes);
  const auto length = static_cast<uint32_t>(changes.ByteSizeLong());
  std::string record(reinterpret_cast<const char*>(&length), sizeof length);
  record += changes.SerializeAsString();
  RETURN_IF_ERROR(AppendWhole(file.get(), record));
  written_ = std::move(ranks);
  return absl::OkStatus();
}

bool ReadNewStatus(const std::string& task_directory, size_t& offset, v1::TaskStatus& status) {
  const absl::StatusOr<Fd> file = OpenFile(task_directory + kStatusFile, O_RDONLY);
  if (!file.ok()) return false;
  if (offset > 0) lseek(file->get(), static_cast<off_t>(offset), SEEK_SET);
  const std::string news = ReadAll(file->get(), SIZE_MAX).value_or("");
  bool changed = false;
  uint32_t length = 0;
  for (absl::string_view rest = news; rest.size() >= sizeof length;) {
    std::memcpy(&length, rest.data(), sizeof length);
    // A loss of power can leave zeros at the end of a file.
    if (length == 0 || rest.size() < sizeof length + length) break;
    if (v1::TaskStatus changes;
        changes.ParseFromArray(rest.data() + sizeof length, static_cast<int>(length))) {
      Apply(std::move(changes), status);
      changed = true;
    }
    rest.remove_prefix(sizeof length + length);
    offset += sizeof length + length;
  }
  return changed;
}

}  // namespace coord::spool
