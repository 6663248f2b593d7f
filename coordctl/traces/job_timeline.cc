#include "coordctl/traces/job_timeline.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/job/directories.h"
#include "common/rpc/trace_methods.h"
#include "common/time/time.h"
#include "coordctl/traces/survey.h"

namespace coord::cli {
namespace {

using Orders = std::map<std::string, v1::TraceOrder>;

// How far a file server's clock may be behind.
constexpr absl::Duration kFileClockSlack = absl::Minutes(1);
constexpr absl::Duration kProgressInterval = absl::Milliseconds(500);
// What a node that fails was to read goes to others, but only once: a file may be the cause.
constexpr int kRounds = 2;

// What one node has sent so far.
class Answer {
 public:
  void Append(const std::string& bytes) {
    pending_ += bytes;
    while (TakeReport()) continue;
  }
  v1::TraceReport& latest() { return latest_; }

 private:
  bool TakeReport() {
    google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(pending_.data()),
                                                 std::min<size_t>(pending_.size(), INT32_MAX));
    uint32_t size = 0;
    if (!input.ReadVarint32(&size)) return false;
    const size_t start = input.CurrentPosition();
    if (pending_.size() - start < size) return false;
    if (!latest_.ParseFromArray(pending_.data() + start, size)) latest_.Clear();
    pending_.erase(0, start + size);
    return true;
  }

  std::string pending_;
  v1::TraceReport latest_;
};

std::string DirectoryOn(const v1::Job& job, int node_index, const std::string& chosen) {
  if (absl::StartsWith(chosen, "/")) return chosen;
  std::string own = job.directory();
  if (absl::string_view rest = job.directory(); absl::ConsumePrefix(&rest, kInUpload)) {
    const std::string& work = job.plan().nodes(node_index).work_directory();
    own =
        absl::StrCat(UploadDirectory(ScratchDirectory(work, job.run_id(), node_index)), "/", rest);
  }
  own = std::string(absl::StripSuffix(own, "/."));
  return chosen.empty() ? own : absl::StrCat(own, "/", chosen);
}

TraceSurvey::Options LatestAttempt(const v1::Job& job) {
  const auto& begin = job.failed_attempts().empty() ? job.submitted_at()
                                                    : job.failed_attempts().rbegin()->ended_at();
  TraceSurvey::Options options{.begin_ns = absl::ToUnixNanos(FromProto(begin))};
  if (job.has_ended_at()) options.end_ns = absl::ToUnixNanos(FromProto(job.ended_at()));
  return options;
}

class Gatherer {
 public:
  Gatherer(Session& session, v1::Job job, const trace::ReduceOptions& options)
      : session_(session), job_(std::move(job)), options_(options) {}

  absl::StatusOr<v1::Timeline> Gather(const std::string& directory, TraceSurvey::Options when) {
    when.jobs_own_directory = directory.empty();
    TraceSurvey survey(job_, when);
    Orders orders;
    for (int i = 0; i < job_.plan().nodes_size(); ++i) {
      v1::TraceOrder::Find& find = *orders[job_.plan().nodes(i).name()].mutable_find();
      find.set_directory(DirectoryOn(job_, i, directory));
      find.set_jobs_own(directory.empty());
      find.set_written_since_ns(
          std::max<int64_t>(when.begin_ns - absl::ToInt64Nanoseconds(kFileClockSlack), 0));
    }
    RETURN_IF_ERROR(Run(orders, survey));
    for (int round = 0; round < kRounds; ++round) {
      orders = survey.ShareOut();
      if (orders.empty()) break;
      for (auto& [node, order] : orders)
        *order.mutable_reduce()->mutable_markers() = options_.markers;
      RETURN_IF_ERROR(Run(orders, survey));
    }
    return std::move(survey).Finish();
  }

 private:
  absl::Status Run(const Orders& orders, TraceSurvey& survey) {
    v1::ReadTracesRequest request;
    request.set_job(job_.id());
    request.mutable_orders()->insert(orders.begin(), orders.end());
    std::map<std::string, Answer> answers;
    std::map<std::string, TraceSurvey::Outcome> outcomes;
    std::optional<absl::Status> end;
    auto stream = rpc::Open(session_.channel(), rpc::kReadTraces);
    stream.Listen({.message =
                       [&](const v1::TraceEvent& event) {
                         answers[event.node()].Append(event.output());
                         if (event.has_outcome()) outcomes[event.node()] = event.outcome();
                       },
                   .closed = [&end](const absl::Status& status) { end = status; }});
    stream.Send(request);
    while (true) {
      session_.loop().RunFor(kProgressInterval, [&end] { return end.has_value(); });
      if (end) break;
      trace::Progress progress;
      for (const auto& [node, order] : orders) {
        const bool done = outcomes.contains(node);
        uint64_t bytes = 0;
        for (const v1::TraceFile& file : order.reduce().files()) bytes += file.size();
        progress.files += order.reduce().files_size();
        progress.files_done += done ? order.reduce().files_size() : 0;
        progress.bytes += bytes;
        const v1::TraceReport& latest = answers[node].latest();
        progress.bytes_done += done || latest.has_reduced() ? bytes : latest.bytes_done();
      }
      if (options_.progress && progress.bytes > 0) options_.progress(progress);
    }
    RETURN_IF_ERROR(*end);
    for (auto& [node, outcome] : outcomes) {
      v1::TraceReport& report = answers[node].latest();
      if (outcome.error().empty() && !report.has_found() && !report.has_reduced())
        outcome.set_error("its answer was cut off");
      survey.Add(node, outcome, std::move(report));
    }
    return absl::OkStatus();
  }

  Session& session_;
  const v1::Job job_;
  const trace::ReduceOptions& options_;
};

absl::StatusOr<v1::Timeline> TryOnce(Session& session, uint64_t id, const std::string& directory,
                                     const trace::ReduceOptions& options) {
  v1::GetJobRequest request;
  request.set_job(id);
  ASSIGN_OR_RETURN(const v1::Job job, session.Call(rpc::kGetJob, request));
  Gatherer gatherer(session, job, options);
  ASSIGN_OR_RETURN(v1::Timeline timeline, gatherer.Gather(directory, LatestAttempt(job)));
  if (timeline.files() == 0 && !directory.empty()) {
    ASSIGN_OR_RETURN(timeline, gatherer.Gather(directory, {}));
    if (timeline.files() > 0) {
      timeline.add_notes()->set_message(
          "no trace there is from while the job ran, so these may be another job's");
    }
  } else if (timeline.files() == 0) {
    timeline.add_notes()->set_message(
        absl::StrCat("job ", id, " has written no trace under ", job.directory(),
                     "; if they are elsewhere, say where with --trace-dir"));
  } else if (!job.failed_attempts().empty()) {
    timeline.add_notes()->set_message(
        absl::StrCat("the job was restarted; this is attempt ", job.attempt()));
  }
  return timeline;
}

}  // namespace

absl::StatusOr<v1::Timeline> JobTimeline(Session& session, uint64_t job,
                                         const std::string& directory,
                                         const trace::ReduceOptions& options) {
  absl::StatusOr<v1::Timeline> timeline = TryOnce(session, job, directory, options);
  // The coordctl that ran the job has just left, and its agent with it.
  if (session.local() && absl::IsUnavailable(timeline.status())) {
    RETURN_IF_ERROR(session.Reconnect());
    timeline = TryOnce(session, job, directory, options);
  }
  return timeline;
}

}  // namespace coord::cli
