#include "coordinator/checks/job_check.h"

#include <algorithm>

#include "common/job/environment.h"
#include "common/job/environment_rules.h"
#include "common/probe/findings.h"
#include "common/text/display.h"
#include "coordinator/checks/check_report.h"
#include "coordinator/checks/check_run.h"

namespace coord {
namespace {

CheckOrder OrderFor(const v1::Job& job, const Room::Reservation& own) {
  // Slow hardware is worth avoiding, but is not why an attempt has failed.
  CheckOrder order{.caller = kSystem,
                   .judges_speed = job.state() == v1::JOB_STATE_CHECKING,
                   .job = job.id(),
                   .own = &own};
  v1::JobSpec& spec = *order.request.mutable_launch()->mutable_spec();
  spec.set_interface(job.spec().interface());
  for (const v1::NodePlan& node : job.plan().nodes()) {
    spec.add_hosts(node.name());
    v1::HostPin& pin = *spec.add_pins();
    for (const v1::Card& card : node.cards()) pin.add_cards(card.index());
    spec.set_no_cards(node.cards().empty());
  }
  return order;
}

// Findings from before the first test name none.
bool LacksLibraries(const v1::CheckReport& report) {
  return std::ranges::any_of(report.findings(), [](const v1::Finding& finding) {
    return finding.verdict() == v1::VERDICT_ENVIRONMENT && finding.tests().empty();
  });
}

void BorrowEnvironment(const v1::Job& job, const v1::LaunchRequest& request, CheckOrder& order) {
  order.caller = job.user();
  v1::LaunchRequest& launch = *order.request.mutable_launch();
  launch.set_upload(request.upload());
  v1::Program& program = *launch.mutable_program() = request.program();
  AddVariable(*program.mutable_variables(), v1::ORIGIN_DEFAULT, kJobCommandVariable,
              program.arguments(0));
  program.clear_arguments();
}

// A small job has too few partners to show which part is at fault, but a spare is the better bet.
void SuspectAllOf(const v1::Finding& finding, const v1::CheckReport& report,
                  Inspection& inspection) {
  const auto shows_fault = [&](const v1::CheckTest& test) {
    return ShowsFault(test.outcome()) && std::ranges::count(finding.tests(), test.id()) > 0;
  };
  if (finding.nodes_size() > 2 || std::ranges::none_of(report.tests(), shows_fault)) return;
  if (finding.nodes_size() == 2 || finding.cards().empty()) {
    std::ranges::copy(finding.nodes(), std::back_inserter(inspection.suspect_nodes));
  } else {
    std::ranges::copy(finding.cards(), std::back_inserter(inspection.suspect_cards));
  }
}

Inspection Inspect(const absl::StatusOr<v1::CheckReport>& report) {
  if (!report.ok()) return {.doubt = std::string(report.status().message())};
  Inspection inspection;
  std::vector<std::string> doubts;
  for (const v1::CheckReport::Remark& remark : report->skipped())
    doubts.push_back(absl::StrCat(probe::PlaceOf(remark.where()), ": ", remark.text()));
  for (const v1::Finding& finding : report->findings()) {
    if (finding.verdict() >= v1::VERDICT_INCONCLUSIVE || finding.kind() == v1::FINDING_KIND_GROUP) {
      doubts.push_back(probe::Describe(finding));
      SuspectAllOf(finding, *report, inspection);
      continue;
    }
    inspection.findings.push_back(probe::Describe(finding) +
                                  (finding.quarantined() ? "; it is quarantined" : ""));
    if (finding.kind() == v1::FINDING_KIND_NODE || finding.nodes_size() > 1) {
      inspection.suspect_nodes.push_back(*finding.nodes().rbegin());
    } else {
      inspection.suspect_cards.push_back(*finding.cards().rbegin());
    }
  }
  inspection.doubt = JoinSome(doubts, "; ", 3);
  return inspection;
}

}  // namespace

JobCheck::JobCheck(const Services& services, const v1::Job& job, const v1::LaunchRequest* request,
                   const Room::Reservation& own, std::function<void(Inspection)> done) {
  using Report = absl::StatusOr<v1::CheckReport>;
  const auto conclude = [done = std::move(done)](const Report& report) { done(Inspect(report)); };
  const auto conclude_or_retry = [=, this, &services, &job, &own](const Report& report) {
    if (request == nullptr || !report.ok() || !LacksLibraries(*report)) return conclude(report);
    CheckOrder order = OrderFor(job, own);
    BorrowEnvironment(job, *request, order);
    run_ = std::make_unique<CheckRun>(services, std::move(order),
                                      CheckRun::Listener{.done = conclude});
  };
  run_ = std::make_unique<CheckRun>(services, OrderFor(job, own),
                                    CheckRun::Listener{.done = conclude_or_retry});
}

JobCheck::~JobCheck() = default;

}  // namespace coord
