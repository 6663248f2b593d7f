#include "coordinator/service/job_check.h"

#include <algorithm>

#include "common/probe/findings.h"
#include "common/text/display.h"
#include "coordinator/service/check_report.h"
#include "coordinator/service/check_run.h"

namespace coord {
namespace {

CheckOrder OrderFor(const v1::Job& job, const Room::Reservation& own) {
  // Slow hardware is worth avoiding, but is not why an attempt has failed.
  CheckOrder order{.caller = kSystem,
                   .may_retest = true,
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

JobCheck::JobCheck(const Services& services, const v1::Job& job, const Room::Reservation& own,
                   std::function<void(Inspection)> done)
    : run_(std::make_unique<CheckRun>(
          services, OrderFor(job, own),
          CheckRun::Listener{
              .done = [done = std::move(done)](const absl::StatusOr<v1::CheckReport>& report) {
                done(Inspect(report));
              }})) {}

JobCheck::~JobCheck() = default;

}  // namespace coord
