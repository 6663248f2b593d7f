// How a probe's events travel in its standard output, and what they add up to.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "coord/v1/probe.pb.h"
#include "coord/v1/task.pb.h"

namespace coord::probe {

// One line, with its newline.
std::string FormatEvent(const v1::ProbeEvent& event);

// "rank 1 timed out while connecting: `detail`".
std::string Describe(const v1::ProbeReport& report);
// "NCCL 2.28.3 (/usr/lib/libnccl.so.2)".
std::string Describe(const v1::ProbeLibrary& library);

// Sets the bandwidths of `result` from its rows.
void SummarizeRows(v1::ProbeResult& result);

// Reads the output of one test's ranks, among whatever their libraries print. It keeps a bounded
// amount for each rank.
class Transcript {
 public:
  explicit Transcript(uint32_t world_size) : ranks_(world_size) {}

  void Add(const v1::OutputChunk& chunk);

  // Those that every rank has finished, with the mean of their times and the sum of their errors.
  std::vector<v1::SweepRow> RowsFrom(size_t first) const;
  // Empty until `rank` has loaded them.
  const google::protobuf::RepeatedPtrField<v1::ProbeLibrary>& LibrariesOf(uint32_t rank) const {
    return ranks_[rank].report.libraries();
  }

  // Says how a rank ended, which explains it if it was silent.
  void AddEnd(const v1::RankStatus& status);

  // Once the job has ended. The test has passed only if every rank has said so.
  v1::ProbeResult Result() const;

 private:
  struct Rank {
    std::string unended[2];  // The last line of its standard output, and of its standard error.
    std::string output;
    std::string end;
    size_t rows = 0;
    v1::ProbeReport report;
  };
  struct Row {
    v1::SweepRow sum;
    size_t ranks = 0;
  };

  void AddLine(absl::string_view line, bool may_be_event, Rank& rank);
  void AddRow(const v1::SweepRow& row, Rank& rank);
  v1::ProbeReport ReportOf(uint32_t index) const;

  std::vector<Rank> ranks_;
  std::vector<Row> rows_;
};

}  // namespace coord::probe
