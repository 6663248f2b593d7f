#include "coordinator/supervision/job_table.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "common/log/log.h"
#include "common/text/display.h"
#include "coordinator/run/admission.h"
#include "coordinator/run/planning.h"

namespace coord {
namespace {

// For each user.
constexpr size_t kMostWaitingLaunches = 1000;
constexpr size_t kMostJobs = 16'384;
constexpr size_t kMostRequestBytes = size_t{4} << 30;

std::string SizeOf(const v1::Job& job) {
  return absl::StrCat(Count(job.world_size(), "rank"), " on ", Count(job.node_count(), "node"));
}

}  // namespace

absl::Status JobTable::Resume() {
  ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, services_.store.ActiveJobs());
  for (v1::Job& job : jobs) {
    LogInfo("job ", job.id(), " is still active");
    v1::LaunchRequest request;
    const absl::Status read = services_.store.ReadPayload(job, request);
    if (!read.ok()) {
      LogWarning("job ", job.id(), " cannot be started where it has not been: ", read.message());
    }
    auto held = read.ok() ? Hold(job.user(), std::move(request)) : nullptr;
    Supervise(std::move(job), std::move(held)).Proceed();
  }
  return absl::OkStatus();
}

std::shared_ptr<const v1::LaunchRequest> JobTable::Hold(const std::string& user,
                                                        v1::LaunchRequest request) {
  std::shared_ptr<Usage>& usage = usage_[user];
  if (!usage) usage = std::make_shared<Usage>();
  const size_t bytes = request.ByteSizeLong();
  ++usage->requests;
  usage->bytes += bytes;
  return {new v1::LaunchRequest(std::move(request)), [usage, bytes](const v1::LaunchRequest* held) {
            --usage->requests;
            usage->bytes -= bytes;
            delete held;
          }};
}

void JobTable::Launch(const Identity& caller, v1::LaunchRequest request, LaunchStream stream) {
  if (request.spec().use_excluded() && caller.role != Role::kAdmin) {
    return stream.Finish(
        absl::PermissionDeniedError("only an admin may use drained or quarantined hardware"));
  }
  WaitingLaunch launch{caller.name, Hold(caller.name, std::move(request)), std::move(stream)};
  if (const Usage& usage = *usage_[caller.name];
      usage.requests > kMostJobs || usage.bytes > kMostRequestBytes) {
    return launch.stream.Finish(absl::FailedPreconditionError(absl::StrCat(
        "a user may have ", kMostJobs, " jobs active or waiting, with ",
        FormatBytes(kMostRequestBytes), " of uploads and variables; wait for some, or stop them")));
  }
  if (TryLaunch(launch)) return;
  const size_t waiting = std::ranges::count(waiting_, caller.name, &WaitingLaunch::user);
  if (waiting >= kMostWaitingLaunches) {
    return launch.stream.Finish(absl::FailedPreconditionError(
        absl::StrCat("at most ", kMostWaitingLaunches, " of a user's launches can wait for room")));
  }
  const auto entry = waiting_.insert(waiting_.end(), std::move(launch));
  entry->stream.Listen({.closed = [this, entry](const absl::Status&) { waiting_.erase(entry); }});
  entry->waiter = std::make_unique<Room::Waiter>(services_.room, [this, entry] {
    if (TryLaunch(*entry)) waiting_.erase(entry);
  });
}

bool JobTable::TryLaunch(WaitingLaunch& launch) {
  const v1::LaunchRequest& request = *launch.request;
  Store& store = services_.store;
  v1::Job job;
  std::optional<TaskBuilder> builder;  // Stays empty if the request has been seen before.
  std::vector<std::string> warnings;
  // One transaction, so that two launches that share a store cannot both take a card.
  const absl::Status status = store.Transaction([&]() -> absl::Status {
    ASSIGN_OR_RETURN(job, Admit(request, launch.user, absl::Now()));
    if (!request.dry_run()) {
      ASSIGN_OR_RETURN(const std::optional<v1::Job> earlier, store.FindSameRequest(job));
      if (earlier) {
        job = *earlier;
        return absl::OkStatus();
      }
    }
    job.set_tether(services_.tether);
    ASSIGN_OR_RETURN(const std::vector<NodeView> cluster, ViewFor(services_.room, job.spec()));
    RETURN_IF_ERROR(PlaceJob(job, request, cluster));
    warnings = WarningsFor(job, request.program(), cluster);
    ASSIGN_OR_RETURN(builder, PrepareTasks(services_.fleet, job, launch.request));
    if (request.dry_run()) return absl::OkStatus();
    if (job.spec().preflight()) job.set_state(v1::JOB_STATE_CHECKING);
    RETURN_IF_ERROR(store.AddJob(job, request));
    return store.Record(launch.user, "launch", absl::StrCat("job ", job.id()), SizeOf(job));
  });
  const bool waits = request.wait() ? absl::IsResourceExhausted(status) : AwaitsPorts(status);
  if (waits && !builder) return false;
  // A rollback leaves the file.
  if (!status.ok() && builder && !request.dry_run()) store.ErasePayload(job);

  absl::StatusOr<v1::LaunchResponse> response = v1::LaunchResponse();
  if (!status.ok()) {
    response = status;
  } else if (request.dry_run()) {
    response = DescribeDryRun(job, *builder);
  } else {
    *response->mutable_job() = Summary(job);
  }
  if (response.ok()) response->mutable_warnings()->Add(warnings.begin(), warnings.end());
  launch.stream.Reply(response);
  if (status.ok() && builder && !request.dry_run()) {
    LogInfo("job ", job.id(), " of ", launch.user, " starts ", SizeOf(job));
    Supervise(std::move(job), launch.request).Proceed(std::move(builder));
  }
  return true;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): try_emplace moves them.
Supervisor& JobTable::Supervise(v1::Job job, std::shared_ptr<const v1::LaunchRequest> request) {
  const auto observe = [this](const v1::Job& changed, int node_index) {
    observer_(changed, node_index);
    if (!IsFinal(changed.state())) return;
    LogInfo("job ", changed.id(), " has ended with status ", changed.exit_code(),
            changed.has_cause() ? ": " : "", changed.cause().summary());
    active_.erase(changed.id());
  };
  const uint64_t id = job.id();
  return active_.try_emplace(id, services_, std::move(job), std::move(request), observe)
      .first->second;
}

absl::StatusOr<v1::Job> JobTable::Stop(const std::string& user, const v1::StopRequest& request) {
  if (const auto found = active_.find(request.job()); found != active_.end()) {
    // A full disk must not keep a job from being stopped.
    services_.store
        .Record(user, "stop", absl::StrCat("job ", request.job()),
                request.force()  ? "by force"
                : request.kill() ? "without grace"
                                 : "")
        .IgnoreError();
    RETURN_IF_ERROR(found->second.Stop("stopped by " + user, request.kill(), request.force()));
  }
  ASSIGN_OR_RETURN(const auto job, Find(request.job()));
  return Summary(*job);
}

absl::StatusOr<std::shared_ptr<const v1::Job>> JobTable::Find(uint64_t id) {
  if (const auto found = active_.find(id); found != active_.end())
    return std::shared_ptr<const v1::Job>(&found->second.job(), [](const v1::Job*) {});
  ASSIGN_OR_RETURN(v1::Job job, services_.store.FindJob(id));
  return std::make_shared<const v1::Job>(std::move(job));
}

}  // namespace coord
