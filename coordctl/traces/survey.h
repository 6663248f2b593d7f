#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "coord/v1/job.pb.h"
#include "coord/v1/trace_service.pb.h"

namespace coord::cli {

// Which of a job's nodes sees which file, which is to read it, and whose trace it turns out to be.
// On a shared file system the three differ. It does no I/O.
class TraceSurvey {
 public:
  struct Options {
    // By the coordinator's clock. Traces from any other time are another job's.
    int64_t begin_ns = 0;
    int64_t end_ns = INT64_MAX;
    bool jobs_own_directory = false;  // Files that are no traces are then not worth a note.
  };
  using Outcome = v1::TraceEvent::Outcome;

  TraceSurvey(const v1::Job& job, const Options& options);

  // What a node has answered to an order of either kind.
  void Add(const std::string& name, const Outcome& outcome, v1::TraceReport report);

  // Gives each file that is still unread to one node that sees it and has not failed, evenly.
  std::map<std::string, v1::TraceOrder> ShareOut();

  v1::Timeline Finish() &&;

 private:
  struct Node {
    const v1::NodePlan* plan = nullptr;
    std::optional<std::string> host_name;  // Absent unless it has listed its files.
    Outcome outcome;
  };
  struct Entry {
    v1::TraceFile listed;
    std::vector<size_t> seen_by;
    std::optional<size_t> reader;
    bool read = false;
    v1::ReducedTraces result;  // At most one file, and its notes.
  };

  void AddListing(size_t node, const v1::TraceReport::Found& found);
  void AddResults(size_t node, v1::ReducedTraces& reduced);
  void DropEarlierStates();
  bool RanksFollowPlan() const;
  std::optional<size_t> NodeNamed(const std::string& host) const;
  std::optional<size_t> OwnerOf(const Entry& entry, bool ranks_follow_plan) const;
  bool IsOfThisJob(const Entry& entry, const Node& node) const;
  void NoteUnread(Entry& entry) const;

  const v1::Job& job_;
  const Options options_;
  std::vector<Node> nodes_;
  std::map<std::string, size_t> node_indexes_;
  size_t listings_ = 0;
  // Two nodes that list the same path, size, time, ends and problem see the same file.
  std::map<std::tuple<std::string, uint64_t, int64_t, uint32_t, std::string>, Entry> entries_;
};

}  // namespace coord::cli
