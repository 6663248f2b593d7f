#include "coordinator/service/trace_readers.h"

#include <sys/stat.h>

#include <map>
#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "common/rpc/trace_methods.h"
#include "common/text/display.h"
#include "common/time/time.h"
#include "coordinator/access/ownership.h"
#include "coordinator/run/errand.h"
#include "coordinator/supervision/job_table.h"

namespace coord {
namespace {

constexpr absl::Duration kLongestSearch = absl::Minutes(2);
constexpr absl::Duration kLongestReduction = absl::Hours(1);
constexpr absl::Duration kGrace = absl::Seconds(1);
constexpr char kOrderFile[] = "order";

absl::Status CheckRequest(const Identity& caller, const v1::Job& job,
                          const v1::ReadTracesRequest& request) {
  RETURN_IF_ERROR(CheckOwner(caller, job));
  std::set<std::string> nodes;
  for (const v1::NodePlan& node : job.plan().nodes()) nodes.insert(node.name());
  for (const auto& [node, order] : request.orders()) {
    if (nodes.contains(node)) continue;
    return absl::InvalidArgumentError(absl::StrCat(Quoted(node), " is no node of job ", job.id()));
  }
  return absl::OkStatus();
}

Errand::Order ErrandFor(const v1::Job& job, const std::string& node, const v1::TraceOrder& order) {
  Errand::Order errand{.user = job.user()};
  v1::JobSpec& spec = *errand.request.mutable_spec();
  spec.add_hosts(node);
  spec.set_no_cards(true);
  spec.set_use_excluded(true);
  *spec.mutable_timeout() = ToProto(order.has_find() ? kLongestSearch : kLongestReduction);
  *spec.mutable_grace() = ToProto(kGrace);
  // As a file, since a list of traces can be longer than a command line.
  v1::Upload upload;
  v1::Upload::File& file = *upload.add_files();
  file.set_path(kOrderFile);
  file.set_mode(S_IFREG | S_IRUSR);
  file.set_content(order.SerializeAsString());
  errand.request.set_upload(upload.SerializeAsString());
  v1::Program& program = *errand.request.mutable_program();
  program.set_own_program(true);
  program.set_directory(".");
  for (const char* word : {"coord-trace", kOrderFile}) program.add_arguments(word);
  return errand;
}

std::string Trouble(const absl::StatusOr<v1::Job>& result) {
  if (!result.ok()) return std::string(result.status().message());
  if (result->state() == v1::JOB_STATE_SUCCEEDED) return absl::StrJoin(result->notes(), "; ");
  const v1::Cause& cause = result->cause();
  return absl::StrCat("coord-trace: ", cause.summary(), cause.last_words().empty() ? "" : ": ",
                      cause.last_words());
}

}  // namespace

class TraceReaders::Call {
 public:
  using Stream = rpc::Stream<v1::ReadTracesRequest, v1::TraceEvent>;

  Call(const Services& services, Stream stream)
      : services_(services), stream_(std::move(stream)), intake_(services.loop) {}

  // `ended` destroys this.
  void Start(const v1::Job& job, v1::ReadTracesRequest request, Callback ended) {
    ended_ = std::move(ended);
    stream_.Listen({.closed = [ended = ended_](const absl::Status&) { ended(); },
                    .drained = [this] { intake_.SetOpen(true); }});
    for (auto& [node, order] : *request.mutable_orders()) StartOn(job, node, order);
    EndIfDone();
  }

 private:
  void StartOn(const v1::Job& job, const std::string& node, v1::TraceOrder& order) {
    const Fleet::Member* member = services_.fleet.Find(node);
    if (member == nullptr) {
      return SendOutcome(
          node, job.tether().empty() ? "it has left the cluster" : "its agent ended with the job");
    }
    if (!member->control) return SendOutcome(node, "its agent is not connected");
    if (const int64_t since = order.find().written_since_ns(); since > 0)
      order.mutable_find()->set_written_since_ns(since - member->clock_offset_ns());
    errands_.try_emplace(node, services_, ErrandFor(job, node, order),
                         Errand::Listener{.intake = &intake_,
                                          .output = std::bind_front(&Call::PassOn, this, node),
                                          .done = std::bind_front(&Call::OnDone, this, node)});
  }

  void PassOn(const std::string& node, const v1::OutputBatch& batch) {
    v1::TraceEvent event;
    event.set_node(node);
    for (const v1::OutputChunk& chunk : batch.chunks()) {
      if (chunk.channel() == v1::CHANNEL_STDOUT) event.mutable_output()->append(chunk.data());
    }
    stream_.Send(event);
    intake_.SetOpen(!stream_.congested());
  }

  void OnDone(const std::string& node, const absl::StatusOr<v1::Job>& result) {
    SendOutcome(node, Trouble(result));
    errands_.erase(node);
    EndIfDone();
  }

  void SendOutcome(const std::string& node, const std::string& error) {
    v1::TraceEvent event;
    event.set_node(node);
    v1::TraceEvent::Outcome& outcome = *event.mutable_outcome();
    outcome.set_error(error);
    if (const Fleet::Member* member = services_.fleet.Find(node)) {
      const ClockOffset offset = member->clock.Offset(ReadClocks());
      outcome.set_clock_offset_ns(-offset.ns);
      outcome.set_clock_uncertainty_ns(offset.uncertainty_ns);
    }
    stream_.Send(event);
  }

  void EndIfDone() {
    if (!errands_.empty()) return;
    stream_.Finish(absl::OkStatus());
    const Callback ended = ended_;
    ended();
  }

  const Services& services_;
  Stream stream_;
  Intake intake_;
  Callback ended_;
  std::map<std::string, Errand> errands_;  // By node.
};

TraceReaders::TraceReaders(const Services& services, JobTable& jobs, rpc::Router& router) {
  const auto read = [this, &services, &jobs](const Identity& caller, v1::ReadTracesRequest request,
                                             Call::Stream stream) {
    const auto job = jobs.Find(request.job());
    const absl::Status allowed = job.ok() ? CheckRequest(caller, **job, request) : job.status();
    if (!allowed.ok()) return stream.Finish(allowed);
    const auto call =
        calls_.insert(calls_.end(), std::make_unique<Call>(services, std::move(stream)));
    (*call)->Start(**job, std::move(request), [this, call] { calls_.erase(call); });
  };
  router.Handle(rpc::kReadTraces, Role::kUser, read);
}

TraceReaders::~TraceReaders() = default;

}  // namespace coord
