#include "agent/spool/output_log.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/job/conventions.h"
#include "common/os/file.h"

namespace coord::spool {
namespace {

constexpr absl::string_view kPrefix = "rank-";
constexpr size_t kLongestRecord = sizeof(RecordHeader) + kMaxRecordData;

struct Portion {
  size_t per_rank;
  size_t enough;  // No further rank is read.
};
constexpr Portion kFull{2 * kLongestRecord, kFullBatchBytes};
constexpr Portion kAfterQuiet{kLongestRecord, kSmallBatchBytes};

bool Wants(const v1::OutputQuery& query, uint32_t rank) {
  return query.ranks().empty() || std::ranges::binary_search(query.ranks(), rank);
}

}  // namespace

std::string SegmentPath(const std::string& task_directory, uint32_t rank, uint64_t offset) {
  return absl::StrCat(task_directory, "/", kPrefix, rank, ".", offset);
}

absl::StatusOr<Segments> ListSegments(const std::string& task_directory) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(task_directory));
  Segments segments;
  for (absl::string_view name : names) {
    if (!absl::ConsumePrefix(&name, kPrefix)) continue;
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(name, '.');
    uint32_t rank = 0;
    uint64_t offset = 0;
    if (absl::SimpleAtoi(parts.first, &rank) && absl::SimpleAtoi(parts.second, &offset)) {
      segments[rank].push_back(offset);
    }
  }
  for (auto& [rank, offsets] : segments) std::ranges::sort(offsets);
  return segments;
}

absl::Status OutputWriter::Append(v1::Channel channel, int64_t time_ns, absl::string_view data) {
  if (!segment_.valid() || end_ - segment_start_ >= segment_bytes_) {
    ASSIGN_OR_RETURN(segment_,
                     OpenFile(SegmentPath(directory_, rank_, end_), O_WRONLY | O_CREAT | O_APPEND));
    segment_start_ = end_;
  }
  const RecordHeader header{time_ns, static_cast<uint32_t>(data.size()),
                            static_cast<uint32_t>(channel)};
  const std::string record =
      absl::StrCat(absl::string_view(reinterpret_cast<const char*>(&header), sizeof header), data);
  RETURN_IF_ERROR(AppendWhole(segment_.get(), record));
  end_ += record.size();
  return absl::OkStatus();
}

uint64_t NeededFrom(const v1::OutputQuery& query, uint32_t rank) {
  if (!query.lossless() || !Wants(query, rank)) return UINT64_MAX;
  return query.cursors().contains(rank) ? query.cursors().at(rank) : 0;
}

OutputReader::OutputReader(std::string task_directory, v1::OutputQuery query)
    : directory_(std::move(task_directory)), query_(std::move(query)), buffer_(kFull.per_rank, 0) {}

absl::StatusOr<OutputReader::Result> OutputReader::Read() {
  ASSIGN_OR_RETURN(const Segments segments, ListSegments(directory_));
  Result result;
  const Portion portion = is_quiet_ ? kAfterQuiet : kFull;
  size_t total = 0;
  // Each batch starts where the last one stopped, so that a noisy rank starves no other.
  auto entry = segments.lower_bound(next_rank_);
  for (size_t visited = 0; visited < segments.size() && total < portion.enough;
       ++visited, ++entry) {
    if (entry == segments.end()) entry = segments.begin();
    next_rank_ = entry->first + 1;
    if (!Wants(query_, entry->first)) continue;
    ASSIGN_OR_RETURN(const size_t bytes,
                     ReadRank(entry->first, entry->second, portion.per_rank, result.batch));
    total += bytes;
  }
  result.caught_up = total == 0;
  is_quiet_ = total < kAfterQuiet.enough;
  auto& chunks = *result.batch.mutable_chunks();
  std::stable_sort(chunks.pointer_begin(), chunks.pointer_end(),
                   [](const auto* a, const auto* b) { return a->time_ns() < b->time_ns(); });
  return result;
}

absl::StatusOr<size_t> OutputReader::ReadRank(uint32_t rank, const std::vector<uint64_t>& segments,
                                              size_t most, v1::OutputBatch& batch) {
  uint64_t& cursor = (*query_.mutable_cursors())[rank];
  const uint64_t start = cursor;
  const auto add_chunk = [&] {
    v1::OutputChunk* chunk = batch.add_chunks();
    chunk->set_rank(rank);
    chunk->set_next(cursor);
    return chunk;
  };

  const auto later = std::ranges::upper_bound(segments, cursor);
  if (later == segments.begin()) {
    cursor = *later;
    add_chunk()->set_pruned_bytes(cursor - start);
    return cursor - start;
  }
  const uint64_t segment = *std::prev(later);
  ASSIGN_OR_RETURN(const Fd file, OpenFile(SegmentPath(directory_, rank, segment), O_RDONLY));
  const ssize_t count =
      pread(file.get(), buffer_.data(), most, static_cast<off_t>(cursor - segment));
  if (count < 0) return ErrnoError(absl::StrCat("cannot read the output of rank ", rank));

  RecordHeader header{};
  int64_t time_ns = 0;
  for (absl::string_view rest(buffer_.data(), count); rest.size() >= sizeof header;) {
    std::memcpy(&header, rest.data(), sizeof header);
    if (header.size > kMaxRecordData ||
        (header.channel != v1::CHANNEL_STDOUT && header.channel != v1::CHANNEL_STDERR)) {
      return absl::DataLossError(SegmentPath(directory_, rank, segment) + " is damaged");
    }
    if (rest.size() < sizeof header + header.size) break;
    cursor += sizeof header + header.size;
    // A clock that was set back must not reorder a rank's own output.
    time_ns = std::max(time_ns, header.time_ns);
    if (time_ns >= query_.since_ns()) {
      v1::OutputChunk* chunk = add_chunk();
      chunk->set_channel(static_cast<v1::Channel>(header.channel));
      chunk->set_time_ns(time_ns);
      chunk->set_data(rest.data() + sizeof header, header.size);
    }
    rest.remove_prefix(sizeof header + header.size);
  }
  if (cursor == start && later != segments.end()) {
    // The segment ends early: the host lost power, or a file in between was removed.
    cursor = *later;
    add_chunk()->set_pruned_bytes(cursor - start);
  }
  return cursor - start;
}

}  // namespace coord::spool
