#include "coordinator/checks/checks.h"

#include <algorithm>

#include "common/rpc/check_methods.h"
#include "common/text/display.h"
#include "coordinator/checks/check_run.h"

namespace coord {
namespace {

constexpr int kMostChecksOfOneUser = 16;

// Tests that run as the agent are held to none of the caller's limits.
absl::Status CheckDemand(const CheckOrder& order) {
  const uint64_t most = CheckOrder().SweepFor(v1::PROBE_BACKEND_NCCL).max_bytes();
  if (order.is_callers() || order.SweepFor(v1::PROBE_BACKEND_NCCL).max_bytes() <= most)
    return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("these tests run as the agent, so only an admin may go past ", FormatBytes(most),
                   "; to test as yourself, add -e or -f, or use coordctl bench"));
}

}  // namespace

struct Checks::Call {
  std::string user;
  rpc::Stream<v1::CheckRequest, v1::CheckEvent> stream;
  std::optional<CheckRun> run;
};

Checks::Checks(const Services& services, rpc::Router& router) {
  const auto start = [this, &services](const Identity& caller, v1::CheckRequest request,
                                       auto stream) {
    const bool is_admin = caller.role == Role::kAdmin;
    CheckOrder order{.request = std::move(request), .caller = caller.name, .by_admin = is_admin};
    if (const absl::Status allowed = is_admin ? absl::OkStatus() : CheckDemand(order);
        !allowed.ok()) {
      return stream.Finish(allowed);
    }
    const auto is_callers = [&](const auto& entry) { return entry.second->user == caller.name; };
    if (std::ranges::count_if(calls_, is_callers) >= kMostChecksOfOneUser) {
      return stream.Finish(absl::FailedPreconditionError(
          absl::StrCat("a user may run at most ", kMostChecksOfOneUser, " checks at once")));
    }
    const uint64_t id = next_call_++;
    Call& call = *(calls_[id] = std::make_unique<Call>());
    call.user = caller.name;
    call.stream = std::move(stream);
    call.stream.Listen({.closed = [this, id](const absl::Status&) { calls_.erase(id); }});
    const auto done = [this, id, &call](absl::StatusOr<v1::CheckReport> report) {
      v1::CheckEvent event;
      if (report.ok()) event.mutable_report()->Swap(&*report);
      report.ok() ? call.stream.Reply(event) : call.stream.Finish(report.status());
      calls_.erase(id);
    };
    call.run.emplace(services, std::move(order),
                     CheckRun::Listener{
                         .event = [&call](const v1::CheckEvent& event) { call.stream.Send(event); },
                         .done = done});
  };
  router.Handle(rpc::kCheck, Role::kUser, start);
}

Checks::~Checks() = default;

}  // namespace coord
