#include "coordinator/service/checks.h"

#include "common/rpc/check_methods.h"
#include "coordinator/service/check_run.h"

namespace coord {

struct Checks::Call {
  rpc::Stream<v1::CheckRequest, v1::CheckEvent> stream;
  std::optional<CheckRun> run;
};

Checks::Checks(const Services& services, rpc::Router& router) {
  const auto start = [this, &services](const Identity& caller, v1::CheckRequest request,
                                       auto stream) {
    const uint64_t id = next_call_++;
    Call& call = *(calls_[id] = std::make_unique<Call>());
    call.stream = std::move(stream);
    call.stream.Listen({.closed = [this, id](const absl::Status&) { calls_.erase(id); }});
    const auto done = [this, id, &call](absl::StatusOr<v1::CheckReport> report) {
      v1::CheckEvent event;
      if (report.ok()) event.mutable_report()->Swap(&*report);
      report.ok() ? call.stream.Reply(event) : call.stream.Finish(report.status());
      calls_.erase(id);
    };
    call.run.emplace(services,
                     CheckOrder{.request = std::move(request),
                                .caller = caller.name,
                                .may_retest = caller.role == Role::kAdmin},
                     CheckRun::Listener{
                         .event = [&call](const v1::CheckEvent& event) { call.stream.Send(event); },
                         .done = done});
  };
  router.Handle(rpc::kCheck, Role::kUser, start);
}

Checks::~Checks() = default;

}  // namespace coord
