// A rank's output on disk: one sequence of records, cut into segments so that retention can drop
// the oldest. A segment is named "rank-RANK.OFFSET" after its place in the sequence, and a cursor
// is such an offset. A record is a RecordHeader and then the bytes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/status/status.h"
#include "coord/v1/task.pb.h"

namespace coord::spool {

struct RecordHeader {
  int64_t time_ns;
  uint32_t size;
  uint32_t channel;
};

inline constexpr size_t kMaxRecordData = 64 << 10;

std::string SegmentPath(const std::string& task_directory, uint32_t rank, uint64_t offset);

// For each rank that has written anything, the offsets of its segments, ascending.
using Segments = std::map<uint32_t, std::vector<uint64_t>>;
absl::StatusOr<Segments> ListSegments(const std::string& task_directory);

class OutputWriter {
 public:
  OutputWriter(std::string task_directory, uint32_t rank, uint64_t segment_bytes)
      : directory_(std::move(task_directory)), rank_(rank), segment_bytes_(segment_bytes) {}

  // `data` is at most kMaxRecordData long.
  absl::Status Append(v1::Channel channel, int64_t time_ns, absl::string_view data);

 private:
  std::string directory_;
  uint32_t rank_;
  uint64_t segment_bytes_;
  Fd segment_;
  uint64_t segment_start_ = 0;
  uint64_t end_ = 0;
};

// The offset from which retention must keep `rank`'s output for `query`.
uint64_t NeededFrom(const v1::OutputQuery& query, uint32_t rank);

class OutputReader {
 public:
  OutputReader(std::string task_directory, v1::OutputQuery query);

  struct Result {
    v1::OutputBatch batch;  // In order of time.
    bool caught_up = true;
  };
  // The next few hundred kilobytes, shared between the ranks, or at most 80 KiB if the last read
  // found little. NotFound: the task is gone.
  absl::StatusOr<Result> Read();

  // What is left to read.
  const v1::OutputQuery& query() const { return query_; }

 private:
  // Returns how far the cursor moved.
  absl::StatusOr<size_t> ReadRank(uint32_t rank, const std::vector<uint64_t>& segments, size_t most,
                                  v1::OutputBatch& batch);

  std::string directory_;
  v1::OutputQuery query_;  // Its cursors advance.
  uint32_t next_rank_ = 0;
  bool is_quiet_ = false;
  std::string buffer_;
};

}  // namespace coord::spool
