#include "coordinator/checks/check_run.h"

#include <algorithm>
#include <set>

#include "absl/strings/strip.h"
#include "common/os/file.h"
#include "common/probe/arguments.h"
#include "common/probe/findings.h"
#include "common/probe/sweep.h"
#include "common/text/display.h"
#include "common/time/time.h"
#include "coordinator/checks/check_report.h"
#include "coordinator/run/planning.h"

namespace coord {
namespace {

constexpr size_t kMostTrialsAtOnce = 1024;
constexpr size_t kMostOutputKept = 8 * kMiB;
// Unlike the rings of an all-reduce, an all-to-all uses every link. It grows with the square.
constexpr uint32_t kMostRanksInAllToAll = 64;
// A network that others use too is less even than the links within a host.
constexpr double kSlowShareOnCards = 0.7;
constexpr double kSlowShareOnCpus = 0.5;

constexpr absl::Duration kGrace = absl::Seconds(1);
constexpr absl::Duration kOwnTestTimeout = absl::Minutes(5);
constexpr absl::Duration kTimeForSetupScripts = absl::Minutes(5);

absl::Status CheckRequest(const v1::CheckRequest& request) {
  const v1::Sweep& sweep = request.sweep();
  const absl::Duration timeout = FromProto(sweep.timeout());
  if (sweep.has_timeout() && (timeout <= absl::ZeroDuration() || timeout > absl::Hours(24)))
    return absl::InvalidArgumentError("--timeout must be more than 0, and at most a day");
  if (sweep.factor() == 1 || sweep.collectives_size() > v1::Collective_MAX ||
      !v1::CheckLevel_IsValid(request.level())) {
    return absl::InvalidArgumentError("there is no such level or sweep");
  }
  return probe::CheckSweep(sweep);
}

const char* WordsFor(diagnosis::Planner::Stage stage) {
  using Stage = diagnosis::Planner::Stage;
  if (stage == Stage::kAlone) return "alone";
  if (stage == Stage::kWithinHosts) return "within hosts";
  return stage == Stage::kAcrossHosts ? "across hosts" : "across hosts, card by card";
}

}  // namespace

v1::Sweep CheckOrder::SweepFor(v1::ProbeBackend backend) const {
  const bool on_cpus = backend == v1::PROBE_BACKEND_GLOO;
  v1::Sweep defaults;
  defaults.add_collectives(v1::COLLECTIVE_ALL_REDUCE);
  defaults.set_min_bytes(on_cpus ? 64 * kKiB : kMiB);
  // A job is waiting.
  defaults.set_max_bytes(defaults.min_bytes() * (job == 0 ? 64 : 8));
  defaults.set_factor(8);
  defaults.set_iterations(on_cpus || job != 0 ? 5 : 10);
  defaults.set_skip_in_place(true);
  return probe::WithDefaults(request.sweep(),
                             probe::WithDefaults(defaults, probe::DefaultSweep(backend)));
}

CheckRun::CheckRun(const Services& services, CheckOrder order, Listener listener)
    : services_(services),
      order_(std::move(order)),
      listener_(std::move(listener)),
      begin_timer_(services.loop, [this] {
        if (const absl::Status status = Begin(); !status.ok()) return Finish(status);
        order_.is_own_test() || subjects_.empty() ? OnLibrariesLoaded() : StartBatch();
      }) {
  begin_timer_.Start(absl::ZeroDuration());
}

absl::StatusOr<std::vector<Subject>> CheckRun::TakeSurvey(v1::CheckReport& report) const {
  const v1::JobSpec& spec = order_.request.launch().spec();
  ASSIGN_OR_RETURN(const std::vector<NodeView> cluster, ViewFor(services_.room, spec, order_.own));
  const bool is_for_job = order_.own != nullptr;
  return Survey(spec, cluster,
                {.may_retest = order_.by_admin || is_for_job, .waits_for_cards = is_for_job},
                report);
}

absl::Status CheckRun::Begin() {
  RETURN_IF_ERROR(CheckRequest(order_.request));
  const v1::CheckLevel level = order_.request.level();
  report_.set_level(level == v1::CHECK_LEVEL_UNSPECIFIED ? v1::CHECK_LEVEL_STANDARD : level);
  ASSIGN_OR_RETURN(subjects_, TakeSurvey(report_));
  if (subjects_.empty() && report_.findings().empty()) {
    std::vector<std::string> reasons;
    for (const v1::CheckReport::Remark& remark : report_.skipped())
      reasons.push_back(absl::StrCat(probe::PlaceOf(remark.where()), ": ", remark.text()));
    return absl::FailedPreconditionError(
        absl::StrCat("there is nothing to test: ", reasons.empty() ? "no node matches" : "\n  ",
                     JoinSome(reasons, "\n  ")));
  }
  Room::Holdings holdings;
  size_t cards = 0;
  for (const Subject& subject : subjects_) {
    backends_[subject.name] = subject.backend;
    for (const uint32_t card : subject.shape.cards) holdings[subject.name].cards[card] = "a check";
    cards += subject.cards.size();
    if (order_.is_own_test()) continue;
    v1::HostCards& place = *batch_.emplace_back().add_members() = subject.Place();
    place.mutable_cards()->Truncate(std::min(place.cards_size(), 1));
  }
  if (order_.own == nullptr) reservation_.emplace(services_.room, std::move(holdings));
  Tell(absl::StrCat("testing ", cards == 0 ? "" : Count(cards, "card") + " on ",
                    Count(subjects_.size(), "host")));
  return absl::OkStatus();
}

Errand::Order CheckRun::OrderFor(const v1::CheckTest& test) const {
  Errand::Order order{.job = order_.job, .own = reservation_ ? &*reservation_ : order_.own};
  const v1::LaunchRequest& asked = order_.request.launch();
  v1::JobSpec& spec = *order.request.mutable_spec();
  spec.set_interface(asked.spec().interface());
  *spec.mutable_grace() = ToProto(kGrace);
  v1::Program& program = *order.request.mutable_program();
  program.set_directory("/");
  if (order_.is_callers()) {
    order.user = order_.caller;
    program = asked.program();
    order.request.set_upload(asked.upload());
  }
  const v1::Sweep& said = order_.request.sweep();
  absl::Duration timeout = said.has_timeout() ? FromProto(said.timeout()) : kOwnTestTimeout;
  if (order_.is_own_test()) {
    program.set_own_program(false);
    *spec.mutable_frameworks() = asked.spec().frameworks();
  } else {
    const v1::ProbeBackend backend = backends_.at(test.members(0).node());
    probe::Order probe{backend, order_.SweepFor(backend), /*load_only=*/planner_ == nullptr};
    const uint32_t ranks = RanksOf(test);
    if (said.collectives().empty() && ranks > 2 && ranks <= kMostRanksInAllToAll)
      probe.sweep.add_collectives(v1::COLLECTIVE_ALLTOALL);
    probe::SetCommand(probe, program);
    timeout = probe.load_only ? probe::MeetingDeadline(probe.sweep, ranks)
                              : probe::TestDeadline(probe.sweep, ranks);
  }
  if (!program.setup().empty()) timeout += kTimeForSetupScripts;
  *spec.mutable_timeout() = ToProto(timeout);
  return order;
}

void CheckRun::StartBatch() {
  started_ = 0;
  StartTrials();
}

void CheckRun::StartTrials() {
  // Each holds a copy of the upload.
  const size_t most = std::clamp<size_t>(256 * kMiB / (order_.request.launch().upload().size() + 1),
                                         1, kMostTrialsAtOnce);
  for (; started_ < batch_.size() && trials_.size() < most; ++started_) {
    trials_.try_emplace(started_, services_, batch_[started_], OrderFor(batch_[started_]),
                        std::bind_front(&CheckRun::OnTrialEnd, this, started_));
  }
}

void CheckRun::OnTrialEnd(size_t position, v1::CheckTest test, const Trial::Libraries& libraries) {
  trials_.erase(position);
  if (planner_ == nullptr) {
    for (const v1::ProbeLibrary& library : libraries) {
      v1::CheckReport::Library& use = libraries_[probe::Describe(library)];
      *use.mutable_library() = library;
      use.add_nodes(test.members(0).node());
    }
  } else if (listener_.event &&
             (order_.request.every_test() || test.outcome() != v1::TEST_OUTCOME_PASSED)) {
    v1::CheckEvent event;
    *event.mutable_test() = test;
    if (output_kept_ > kMostOutputKept) event.mutable_test()->clear_output();
    listener_.event(event);
  }
  output_kept_ += test.output().size();
  if (output_kept_ > kMostOutputKept) test.clear_output();
  batch_[position] = std::move(test);
  StartTrials();
  if (trials_.empty()) planner_ == nullptr ? OnLibrariesLoaded() : OnRoundEnd();
}

void CheckRun::OnLibrariesLoaded() {
  for (auto& [description, use] : libraries_) {
    Tell(absl::StrCat("loaded ", description, " on ", Count(use.nodes_size(), "host")));
    std::sort(use.mutable_nodes()->begin(), use.mutable_nodes()->end(), NaturalOrder());
    *report_.add_libraries() = std::move(use);
  }
  // A host on which loading hangs or crashes is left for the tests to judge.
  std::map<std::string, v1::Finding> by_cause;
  std::set<std::string> unfit;
  for (const v1::CheckTest& load : batch_) {
    if (load.outcome() != v1::TEST_OUTCOME_NOT_SET_UP) continue;
    const std::string& node = *unfit.insert(load.members(0).node()).first;
    absl::string_view cause = load.summary();
    if (absl::ConsumePrefix(&cause, probe::PlaceOf(load.members(0)) + " ")) {
      by_cause[absl::StrCat("it ", cause)].add_nodes(node);
    } else {
      by_cause[std::string(absl::StripPrefix(cause, "on " + node + ", "))].add_nodes(node);
    }
  }
  for (auto& [cause, finding] : by_cause) {
    finding.set_kind(finding.nodes_size() == 1 ? v1::FINDING_KIND_NODE : v1::FINDING_KIND_GROUP);
    finding.set_verdict(v1::VERDICT_ENVIRONMENT);
    finding.set_summary(cause);
    finding.set_action(order_.is_callers() || order_.job != 0
                           ? "not tested"
                           : "not tested; to use a job's own libraries, give its -f or -e");
    Tell(probe::Describe(finding));
    *report_.add_findings() = std::move(finding);
  }
  std::erase_if(subjects_, [&](const Subject& subject) { return unfit.contains(subject.name); });

  std::vector<diagnosis::Host> hosts;
  hosts.reserve(subjects_.size());
  for (const Subject& subject : subjects_) hosts.push_back(subject.shape);
  const bool on_cpus =
      std::ranges::any_of(subjects_, [](const Subject& subject) { return subject.cards.empty(); });
  const double slow_share = on_cpus ? kSlowShareOnCpus : kSlowShareOnCards;
  planner_ = std::make_unique<diagnosis::Planner>(
      std::move(hosts), diagnosis::Options{.level = report_.level(),
                                           .slow_share = order_.judges_speed ? slow_share : 0,
                                           .is_one_job = order_.job != 0});
  NextRound();
}

void CheckRun::OnRoundEnd() {
  std::vector<diagnosis::Result> results;
  results.reserve(batch_.size());
  for (v1::CheckTest& test : batch_) {
    results.push_back({test.outcome(), test.busbw()});
    tests_.push_back(std::move(test));
  }
  planner_->Record(results);
  NextRound();
}

void CheckRun::NextRound() {
  batch_.clear();
  size_t largest = 0;
  for (const diagnosis::Planner::Test& planned : planner_->NextRound()) {
    v1::CheckTest& test = batch_.emplace_back();
    test.set_id(tests_.size() + batch_.size());
    test.set_round(report_.rounds() + 1);
    *test.mutable_members() = PlacesOf(planned.units, planner_->layout(), subjects_);
    largest = std::max(largest, planned.units.size());
  }
  if (batch_.empty()) {
    WriteReport(services_, order_, subjects_, *planner_, tests_, report_);
    AddLateFindings();
    report_.set_seconds(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count());
    return Finish(std::move(report_));
  }
  report_.set_rounds(report_.rounds() + 1);
  Tell(absl::StrCat("round ", report_.rounds(), ": ", Count(batch_.size(), "test"), " ",
                    WordsFor(planner_->stage()),
                    largest == 1 ? "" : absl::StrCat(", of up to ", largest, " ranks")));
  StartBatch();
}

// Hardware that went missing under test leaves only tests that could not run.
void CheckRun::AddLateFindings() {
  v1::CheckReport now;
  if (!TakeSurvey(now).ok()) return;
  std::set<std::string> known;
  for (const v1::Finding& finding : report_.findings()) {
    if (probe::Convicts(finding.kind(), finding.verdict())) known.insert(probe::PlaceOf(finding));
  }
  for (v1::Finding& late : *now.mutable_findings()) {
    if (known.contains(probe::PlaceOf(late))) continue;
    const auto is_it = [&](const std::string& node, std::optional<uint32_t> card) {
      return node == late.nodes(0) && (late.cards().empty() || card == late.cards(0).index());
    };
    const auto is_explained = [&](const v1::Finding& finding) {
      return finding.verdict() == v1::VERDICT_INCONCLUSIVE &&
             (std::ranges::any_of(finding.nodes(),
                                  [&](const std::string& node) { return is_it(node, {}); }) ||
              std::ranges::any_of(finding.cards(), [&](const v1::CardIdentity& card) {
                return is_it(card.node(), card.index());
              }));
    };
    auto& findings = *report_.mutable_findings();
    findings.erase(std::remove_if(findings.begin(), findings.end(), is_explained), findings.end());
    auto& good = *report_.mutable_good();
    const auto place = std::ranges::find(good, late.nodes(0), &v1::HostCards::node);
    if (place != good.end()) {
      auto& cards = *place->mutable_cards();
      const auto is_bad = [&](uint32_t card) { return is_it(place->node(), card); };
      cards.erase(std::remove_if(cards.begin(), cards.end(), is_bad), cards.end());
      if (cards.empty()) good.erase(place);
    }
    late.set_action("it failed during the check, and jobs are kept off it; see coordctl health");
    *findings.Add() = std::move(late);
  }
}

void CheckRun::Finish(absl::StatusOr<v1::CheckReport> report) {
  reservation_.reset();
  const auto done = listener_.done;
  done(std::move(report));
}

void CheckRun::Tell(const std::string& progress) const {
  v1::CheckEvent event;
  event.set_progress(progress);
  if (listener_.event) listener_.event(event);
}

}  // namespace coord
