#include "coordinator/kubernetes/publisher.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/substitute.h"
#include "common/log/log.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::kubernetes {
namespace {

constexpr absl::Duration kSurveyInterval = absl::Seconds(1);
// This mends what others have changed, such as a Node object that was made afresh.
constexpr absl::Duration kRecheckInterval = absl::Minutes(5);
constexpr absl::Duration kFirstRetry = absl::Milliseconds(250);
constexpr absl::Duration kLongestRetry = absl::Seconds(15);
constexpr char kToken[] = "";

}  // namespace

void Options::Declare(Flags& flags) {
  flags.Parsed("--kubernetes-secret", "NAME",
               "Keep join-token in this Secret of the pod's namespace", join_secret,
               [](const std::string& name) -> absl::StatusOr<std::string> {
                 if (CheckNodeName(name).ok()) return name;
                 return absl::InvalidArgumentError(Quoted(name) + " is not the name of a Secret");
               });
  flags.Switch("--kubernetes-conditions", "Publish card faults as node conditions and events",
               conditions);
  flags.Switch("--kubernetes-taint", "Do that, and taint such nodes with coord/card-fault", taint);
}

Publisher::Publisher(EventLoop& loop, const Fleet& fleet, Options options)
    : fleet_(fleet), options_(std::move(options)), survey_timer_(loop, [this] { Survey(); }) {}

Publisher::~Publisher() {
  if (!thread_.joinable()) return;
  work_loop_.Post([this] { stopping_ = true; });
  thread_.join();
}

absl::Status Publisher::Start(const std::string& token_file) {
  const bool reports = options_.conditions || options_.taint;
  if (!reports && options_.join_secret.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(ApiClient api, ApiClient::ForThisPod(work_loop_, [this] { return stopping_; }));
  api_.emplace(std::move(api));
  token_file_ = token_file;
  thread_ = std::thread([this] { Work(); });
  if (reports) Survey();
  return absl::OkStatus();
}

void Publisher::AddMetrics(Metrics& metrics) const {
  if (!thread_.joinable()) return;
  metrics.Family("coord_kubernetes_pending_objects", "Objects that are yet to be updated.")
      .Add(backlog_);
  metrics.Family("coord_kubernetes_failures_total", "Updates that failed, and are tried again.")
      .Add(failures_);
}

void Publisher::Survey() {
  survey_timer_.Start(kSurveyInterval);
  const auto tell = [this](const std::string& name, const NodeReport& report) {
    work_loop_.Post([this, name, report] {
      reports_[name] = report;
      pending_.insert(name);
      backlog_ = pending_.size();
    });
  };
  std::erase_if(surveyed_, [&](const auto& entry) {
    if (fleet_.members().contains(entry.first)) return false;
    tell(entry.first, {NodeReport::Kind::kRemoved});
    return true;
  });
  for (const auto& [name, member] : fleet_.members()) {
    NodeReport& last = surveyed_[name];
    // A node that is between connections keeps its report, as do all just after our own restart.
    const v1::NodeState state = member.node.state();
    if (state != v1::NODE_STATE_READY && state != v1::NODE_STATE_LOST) continue;
    const NodeReport report = ReportOn(member.node, member.topology);
    if (std::exchange(last, report) != report) tell(name, report);
  }
}

void Publisher::Work() {
  Timer recheck(work_loop_, [this, &recheck] {
    recheck.Start(kRecheckInterval);
    if (!options_.join_secret.empty()) pending_.insert(kToken);
    for (const auto& [name, report] : reports_) pending_.insert(name);
  });
  recheck.Start(absl::ZeroDuration());
  absl::Duration pause = kFirstRetry;
  for (absl::Status last; !stopping_;) {
    work_loop_.RunUntil([this] { return stopping_ || !pending_.empty(); });
    const absl::Status status = PublishPending();
    backlog_ = pending_.size();
    if (stopping_) return;
    if (std::exchange(last, status) != status) {
      status.ok() ? LogInfo("Kubernetes is up to date again")
                  : LogWarning(status.message(), "; the coordinator keeps trying");
    }
    if (status.ok()) {
      pause = kFirstRetry;
    } else {
      work_loop_.RunFor(pause, [this] { return stopping_; });
      pause = std::min(2 * pause, kLongestRetry);
    }
  }
}

absl::Status Publisher::PublishPending() {
  absl::Status first_failure;
  // Reports go on arriving during the calls.
  for (const std::string& name : std::set(pending_)) {
    backlog_ = pending_.size();
    pending_.erase(name);
    const absl::Status status = name == kToken ? PublishToken() : PublishNode(name);
    if (status.ok()) continue;
    ++failures_;
    pending_.insert(name);
    if (absl::IsUnavailable(status)) return status;
    first_failure.Update(status);
  }
  return first_failure;
}

absl::Status Publisher::PublishToken() {
  ASSIGN_OR_RETURN(const std::string token, ReadFile(token_file_));
  return api_
      ->Patch(absl::StrCat("/api/v1/namespaces/", api_->own_namespace(), "/secrets/",
                           options_.join_secret),
              absl::Substitute(R"({"data":{"join-token":"$0"}})", absl::Base64Escape(token)))
      .status();
}

absl::Status Publisher::PublishNode(const std::string& name) {
  const NodeReport report = reports_[name];
  absl::Status status = Publish(*api_, name, report, options_.taint);
  if (absl::IsNotFound(status)) {
    if (strangers_.insert(name).second) {
      LogInfo("node ", name, " is not a Kubernetes node, so its faults are not published");
    }
    status = absl::OkStatus();
  }
  if (status.ok() && report.kind == NodeReport::Kind::kRemoved && !pending_.contains(name)) {
    reports_.erase(name);
    strangers_.erase(name);
  }
  return status;
}

}  // namespace coord::kubernetes
