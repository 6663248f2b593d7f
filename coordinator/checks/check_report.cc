#include "coordinator/checks/check_report.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "common/probe/findings.h"
#include "common/text/display.h"
#include "common/text/index_list.h"
#include "common/time/time.h"
#include "coordinator/fleet/exclusions.h"

namespace coord {
namespace {

constexpr size_t kMostTestsNamed = 32;

constexpr size_t kLeastFlakyFailures = 3;
// A shorter timeout than the default shows a hang only if tests that pass need far less.
constexpr absl::Duration kShortestTrustedTimeout = absl::Seconds(2);
constexpr double kTimeoutPerPassingTest = 10;

class Reporter {
 public:
  Reporter(const Services& services, const CheckOrder& order, const std::vector<Subject>& subjects,
           const diagnosis::Planner& planner, const std::vector<v1::CheckTest>& tests,
           v1::CheckReport& report)
      : services_(services),
        order_(order),
        subjects_(subjects),
        planner_(planner),
        layout_(planner.layout()),
        tests_(tests),
        report_(report),
        card_cap_(CardQuarantineCap(layout_.size())),
        host_cap_(HostQuarantineCap(subjects.size())) {
    for (const v1::CheckTest& test : tests) {
      if (test.outcome() == v1::TEST_OUTCOME_PASSED)
        longest_pass_ = std::max(longest_pass_, absl::Seconds(test.seconds()));
    }
  }

  void Write() {
    std::vector<bool> is_doubted(layout_.size());
    std::set<uint32_t> named_tests;
    for (const diagnosis::Finding& found : planner_.Conclude()) {
      v1::Finding& finding = *report_.add_findings() = Translate(found);
      named_tests.insert(finding.tests().begin(), finding.tests().end());
      for (const diagnosis::Unit unit : found.units) {
        is_doubted[unit] = true;
        if (found.kind != v1::FINDING_KIND_NODE) continue;
        for (const diagnosis::Unit other : layout_.UnitsOf(layout_.HostOf(unit)))
          is_doubted[other] = true;
      }
      Act(found, finding);
    }
    QuarantineConvicted();
    for (const uint32_t id : named_tests) *report_.add_tests() = tests_[id - 1];
    report_.set_tests_run(tests_.size());
    diagnosis::Group good;
    for (diagnosis::Unit unit = 0; unit < layout_.size(); ++unit) {
      if (!is_doubted[unit]) good.push_back(unit);
    }
    *report_.mutable_good() = PlacesOf(good, layout_, subjects_);
    for (const v1::HostCards& place : report_.good()) AddReleasable(place);
    AddBandwidths();
  }

 private:
  std::vector<const v1::CheckTest*> FailuresOf(const diagnosis::Finding& found) const {
    std::vector<const v1::CheckTest*> failures;
    for (const diagnosis::TestId test : found.tests) {
      if (tests_[test].outcome() != v1::TEST_OUTCOME_PASSED) failures.push_back(&tests_[test]);
    }
    return failures;
  }

  std::string Summarize(const diagnosis::Finding& found) const {
    if (found.verdict == v1::VERDICT_SLOW) {
      return absl::StrFormat("its best bandwidth is %.0f%% of its peers', with retests",
                             100 * found.speed);
    }
    const std::vector<const v1::CheckTest*> failures = FailuresOf(found);
    const bool alone = RanksOf(*failures[0]) == 1;
    const char* how = alone ? " on its own" : ", with partners that pass with others";
    if (found.kind == v1::FINDING_KIND_LINK) how = ", though both ends pass with others";
    if (found.verdict == v1::VERDICT_FLAKY) how = " and passed others";
    if (found.verdict == v1::VERDICT_ENVIRONMENT) how = " alike, which points to the set-up";
    if (found.verdict == v1::VERDICT_INCONCLUSIVE) {
      const auto was_run = [](const v1::CheckTest* test) {
        return test->outcome() != v1::TEST_OUTCOME_NOT_RUN;
      };
      how = std::ranges::all_of(failures, was_run) ? ", and no one part can be shown to be at fault"
                                                   : ", counting those that could not be run";
    }
    return absl::StrCat("it failed ", Count(failures.size(), "test"), how, "; in test ",
                        failures[0]->id(), ", ", failures[0]->summary());
  }

  v1::Finding Translate(const diagnosis::Finding& found) const {
    v1::Finding finding;
    finding.set_kind(found.kind);
    finding.set_verdict(found.verdict);
    for (const diagnosis::Unit unit : found.units) {
      const Subject& subject = subjects_[layout_.HostOf(unit)];
      if (finding.nodes().empty() || *finding.nodes().rbegin() != subject.name)
        finding.add_nodes(subject.name);
      const auto card =
          std::ranges::find(subject.cards, layout_.IndexOf(unit), &v1::CardIdentity::index);
      if (card != subject.cards.end()) *finding.add_cards() = *card;
    }
    finding.set_summary(Summarize(found));
    std::vector<diagnosis::TestId> tests = found.tests;
    std::ranges::stable_partition(tests, [this](diagnosis::TestId test) {
      return tests_[test].outcome() != v1::TEST_OUTCOME_PASSED;
    });
    tests.resize(std::min(tests.size(), kMostTestsNamed));
    std::ranges::sort(tests);
    for (const diagnosis::TestId test : tests) finding.add_tests(tests_[test].id());
    return finding;
  }

  // Sound hardware can be made to fail by what the caller has chosen. Empty: nothing was.
  std::string DoubtAboutTests(const diagnosis::Finding& found, const Subject& subject) const {
    if (order_.is_callers())
      return "tests with -e, -f, --unset, --upload, --chdir or a command of your own only report";
    const v1::Sweep sweep = order_.SweepFor(subject.backend);
    const v1::Sweep usual = CheckOrder().SweepFor(subject.backend);
    if (sweep.max_bytes() > usual.max_bytes() || sweep.iterations() > usual.iterations())
      return "a sweep that is larger than the default only reports";
    if (found.verdict == v1::VERDICT_SLOW) {
      if (sweep.SerializeAsString() != WithTimeoutOf(sweep, usual).SerializeAsString())
        return "speed counts only with the default sweep";
      const Fleet::Member* member = services_.fleet.Find(subject.name);
      const bool over_network = tests_[found.tests[0]].members_size() > 1;
      return over_network || (member != nullptr && !member->seats.empty())
                 ? "other traffic may be what slows it"
                 : "";
    }
    const std::vector<const v1::CheckTest*> failures = FailuresOf(found);
    const size_t faults = std::ranges::count_if(failures, ShowsFault, &v1::CheckTest::outcome);
    if (found.verdict == v1::VERDICT_FLAKY && faults < kLeastFlakyFailures)
      return "too few of its tests failed; --level full runs more";
    const absl::Duration timeout = FromProto(sweep.timeout());
    const bool is_hasty =
        timeout < FromProto(usual.timeout()) &&
        timeout < std::max(kShortestTrustedTimeout, longest_pass_ * kTimeoutPerPassingTest);
    for (const v1::CheckTest* test : failures) {
      if (is_hasty && test->outcome() == v1::TEST_OUTCOME_HUNG)
        return "--timeout is too short to tell a hang from a delay";
      // Hosts on separate fabrics look the same, and the caller chooses the hosts.
      if (test->members_size() > 1 && !order_.by_admin)
        return "only an admin's check quarantines for a failure between hosts";
      if (test->members_size() > 1 && !order_.request.launch().spec().interface().empty())
        return "the fault may be only on the network that --interface names";
    }
    return "";
  }

  // Tests go by index, and a driver closes the gap that a card leaves when its agent restarts.
  bool HasOtherCardsNow(const Subject& subject) const {
    const Fleet::Member* member = services_.fleet.Find(subject.name);
    if (member == nullptr) return false;
    const auto& cards = member->topology.cards();
    return std::ranges::any_of(subject.cards, [&](const v1::CardIdentity& tested) {
      const auto card = std::ranges::find(cards, tested.index(), &v1::Card::index);
      return card == cards.end() || (!card->bus_id().empty() && card->bus_id() != tested.bus_id());
    });
  }

  static v1::Sweep WithTimeoutOf(const v1::Sweep& other, v1::Sweep sweep) {
    *sweep.mutable_timeout() = other.timeout();
    return sweep;
  }

  void Act(const diagnosis::Finding& found, v1::Finding& finding) {
    if (!probe::Convicts(found.kind, found.verdict)) return finding.set_action(Advice(found));
    const Subject& subject = subjects_[layout_.HostOf(found.units[0])];
    // Of a host, only what was tested is known to be of no use.
    const bool is_host = found.kind == v1::FINDING_KIND_NODE && subject.is_whole;
    std::vector<std::optional<uint32_t>> targets;
    for (const v1::CardIdentity& card : finding.cards()) targets.emplace_back(card.index());
    if (is_host) targets = {std::nullopt};
    size_t& used = is_host ? hosts_quarantined_ : cards_quarantined_;
    const size_t cap = is_host ? host_cap_ : card_cap_;

    std::string obstacle = DoubtAboutTests(found, subject);
    if (obstacle.empty())
      obstacle = std::string(services_.fleet.Get(subject.name).status().message());
    if (obstacle.empty() && HasOtherCardsNow(subject))
      obstacle = "the host's cards changed during the check; check it again";
    if (obstacle.empty() && used + targets.size() > cap) {
      obstacle = absl::StrCat("one check quarantines at most ",
                              Count(cap, is_host ? "host" : "card"), " here; use coordctl drain");
    }
    if (!obstacle.empty()) return SetOutcome(finding, obstacle);
    used += targets.size();
    const std::string reason =
        absl::StrCat(probe::NameOf(found.verdict), " in a check: ", finding.summary());
    for (const std::optional<uint32_t> card : targets)
      convictions_.push_back({subject.name, card, reason});
    convicted_.push_back(&finding);
  }

  void QuarantineConvicted() {
    if (convicted_.empty()) return;
    const absl::Status status = services_.exclusions.Quarantine(order_.caller, convictions_);
    for (v1::Finding* finding : convicted_) SetOutcome(*finding, std::string(status.message()));
  }

  static void SetOutcome(v1::Finding& finding, const std::string& obstacle) {
    finding.set_quarantined(obstacle.empty());
    finding.set_action(obstacle.empty() ? "quarantined" : "not quarantined: " + obstacle);
  }

  static const char* Advice(const diagnosis::Finding& found) {
    if (found.verdict == v1::VERDICT_ENVIRONMENT)
      return "see the tests' output; suspect drivers, firewalls, --interface, ACS or the IOMMU";
    if (found.verdict == v1::VERDICT_INCONCLUSIVE)
      return "check it again with more cards or hosts, or at --level full";
    if (found.kind == v1::FINDING_KIND_LINK) return "to keep jobs off it, drain one of its ends";
    return "--level full may name the culprit";
  }

  void AddReleasable(const v1::HostCards& place) {
    const Fleet::Member* member = services_.fleet.Find(place.node());
    if (member == nullptr) return;
    const auto add = [&](const IndexList& cards) {
      v1::CheckReport::Remark& remark = *report_.add_releasable();
      remark.mutable_where()->set_node(place.node());
      remark.mutable_where()->mutable_cards()->Add(cards.begin(), cards.end());
      remark.set_text(absl::StrCat("coordctl undrain ", place.node(),
                                   cards.empty() ? "" : " --cards ", FormatIndexList(cards)));
    };
    if (!member->topology.excluded().empty() &&
        std::ranges::none_of(report_.findings(), [&](const v1::Finding& finding) {
          return std::ranges::count(finding.nodes(), place.node()) > 0;
        })) {
      add({});
    }
    IndexList cards;
    for (const v1::Card& card : member->topology.cards()) {
      if (!card.excluded().empty() && std::ranges::count(place.cards(), card.index()) > 0)
        cards.push_back(card.index());
    }
    if (!cards.empty()) add(cards);
  }

  void AddBandwidths() {
    std::map<diagnosis::Group, v1::CheckReport::Bandwidth> by_pair;
    for (size_t i = 0; i < tests_.size(); ++i) {
      const v1::CheckTest& test = tests_[i];
      if (test.members_size() != 2 && RanksOf(test) != 2) continue;
      v1::CheckReport::Bandwidth& best = by_pair[planner_.tests()[i].units];
      *best.mutable_members() = test.members();
      best.set_busbw(std::max(best.busbw(), test.busbw()));
      best.set_passed(best.passed() || test.outcome() == v1::TEST_OUTCOME_PASSED);
    }
    for (auto& [units, best] : by_pair) *report_.add_bandwidths() = std::move(best);
  }

  const Services& services_;
  const CheckOrder& order_;
  const std::vector<Subject>& subjects_;
  const diagnosis::Planner& planner_;
  const diagnosis::Layout& layout_;
  const std::vector<v1::CheckTest>& tests_;
  v1::CheckReport& report_;
  const size_t card_cap_;
  const size_t host_cap_;
  size_t cards_quarantined_ = 0;
  size_t hosts_quarantined_ = 0;
  std::vector<Exclusions::Conviction> convictions_;
  std::vector<v1::Finding*> convicted_;  // In `report_`.
  absl::Duration longest_pass_;
};

}  // namespace

google::protobuf::RepeatedPtrField<v1::HostCards> PlacesOf(const diagnosis::Group& units,
                                                           const diagnosis::Layout& layout,
                                                           const std::vector<Subject>& subjects) {
  google::protobuf::RepeatedPtrField<v1::HostCards> places;
  for (const diagnosis::Unit unit : units) {
    const Subject& subject = subjects[layout.HostOf(unit)];
    if (places.empty() || places.rbegin()->node() != subject.name)
      places.Add()->set_node(subject.name);
    if (!subject.cards.empty()) places.rbegin()->add_cards(layout.IndexOf(unit));
  }
  return places;
}

void WriteReport(const Services& services, const CheckOrder& order,
                 const std::vector<Subject>& subjects, const diagnosis::Planner& planner,
                 const std::vector<v1::CheckTest>& tests, v1::CheckReport& report) {
  Reporter(services, order, subjects, planner, tests, report).Write();
}

}  // namespace coord
