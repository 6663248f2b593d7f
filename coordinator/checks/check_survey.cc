#include "coordinator/checks/check_survey.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/health/problem.h"
#include "common/job/claims.h"
#include "common/probe/sweep.h"
#include "coordinator/placement/offer.h"
#include "coordinator/placement/placement.h"

namespace coord {
namespace {

class Surveyor {
 public:
  Surveyor(const v1::JobSpec& spec, const SurveyRules& rules, v1::CheckReport& report)
      : spec_(spec), rules_(rules), report_(report) {
    for (int i = 0; i < std::min(spec.pins_size(), spec.hosts_size()); ++i)
      pins_[spec.hosts(i)] = &spec.pins(i);
  }

  std::optional<Subject> Visit(NodeView view) {
    view.use_excluded = rules_.may_retest && !spec_.hosts().empty();
    if (!IsTestable(view)) return std::nullopt;
    Subject subject{.name = view.name(), .is_whole = true};
    const auto& labels = view.topology->labels();
    subject.shape.network_switch = Number(labels.contains("switch") ? labels.at("switch") : "");
    const auto pin = pins_.find(view.name());
    const auto& listed =
        pin == pins_.end() || pin->second->cards().empty() ? spec_.cards() : pin->second->cards();
    const CardList own = spec_.no_cards() ? CardList() : OwnCards(*view.topology);
    for (const uint32_t index : listed) {
      if (std::ranges::count(own, index, &v1::Card::index) == 0)
        Skip(view, index, "there is no such card");
    }
    if (own.empty()) return listed.empty() ? std::optional(subject) : std::nullopt;

    view.use_excluded = view.use_excluded || (rules_.may_retest && !listed.empty());
    CardList cards = own;
    std::erase_if(cards, [&](const v1::Card* card) {
      return (!listed.empty() && std::ranges::count(listed, card->index()) == 0) ||
             !IsTestable(view, *card);
    });
    if (cards.empty()) return std::nullopt;
    subject.is_whole = cards.size() == own.size();
    AddCards(*view.topology, cards, subject);
    return subject;
  }

 private:
  uint32_t Number(const std::string& name) {
    return numbers_.try_emplace(name, numbers_.size()).first->second;
  }

  void Skip(const NodeView& view, std::optional<uint32_t> card, const std::string& why) {
    const auto last = report_.mutable_skipped()->rbegin();
    const bool joins = card && !report_.skipped().empty() && last->where().node() == view.name() &&
                       last->text() == why;
    v1::CheckReport::Remark& remark = joins ? *last : *report_.add_skipped();
    remark.mutable_where()->set_node(view.name());
    if (card) remark.mutable_where()->add_cards(*card);
    remark.set_text(why);
  }

  void Condemn(const NodeView& view, const v1::Card* card, const std::string& why) {
    v1::Finding& finding = *report_.add_findings();
    finding.set_kind(card == nullptr ? v1::FINDING_KIND_NODE : v1::FINDING_KIND_CARD);
    finding.set_verdict(v1::VERDICT_UNHEALTHY);
    finding.add_nodes(view.name());
    if (card != nullptr) *finding.add_cards() = IdentityOf(view.name(), *card);
    finding.set_summary(why);
    finding.set_action("not tested, and jobs are kept off it; see coordctl health");
  }

  // Of `card`, or else of the host itself. A retest is for finding out whether a fault has gone.
  bool HasFault(const NodeView& view, const v1::Card* card) {
    const bool is_retest = view.use_excluded && !rules_.waits_for_cards;
    std::vector<std::string> faults;
    for (const v1::HealthProblem& problem : view.topology->health()) {
      if (problem.has_card() != (card != nullptr) || problem.severity() < v1::SEVERITY_WARNING ||
          (card != nullptr && problem.card().index() != card->index())) {
        continue;
      }
      if (IsFault(problem) && (Holds(problem) || !is_retest)) {
        faults.push_back(problem.summary());
      } else {
        report_.add_notes(absl::StrCat(view.name(), card == nullptr ? "" : " card ",
                                       card == nullptr ? "" : absl::StrCat(card->index()), ": ",
                                       problem.summary()));
      }
    }
    if (!faults.empty()) Condemn(view, card, absl::StrJoin(faults, "; "));
    return !faults.empty();
  }

  bool IsTestable(const NodeView& view) {
    if (!view.MissingLabel(spec_.labels()).empty()) return false;
    const v1::NodeState state = view.node->state();
    const bool answers =
        state == v1::NODE_STATE_READY || (state == v1::NODE_STATE_DISCOVERING && spec_.no_cards());
    if (answers && HasFault(view, nullptr)) return false;
    if (!view.topology->excluded().empty() && !view.use_excluded) {
      Skip(view, std::nullopt, "it is " + view.topology->excluded());
      return false;
    }
    if (answers) return true;
    state == v1::NODE_STATE_DISCOVERING ? Skip(view, std::nullopt, view.DescribeState())
                                        : Condemn(view, nullptr, view.DescribeState());
    return false;
  }

  bool IsTestable(const NodeView& view, const v1::Card& card) {
    if (HasFault(view, &card)) return false;
    if (!card.unusable().empty() && card.unusable() != kClaimedByAnother && !card.mig_enabled()) {
      Condemn(view, &card, "it is unusable: " + card.unusable());
      return false;
    }
    std::string obstacle = rules_.waits_for_cards ? "" : view.Obstacle(card);
    // Others' commands are not for every caller to see.
    if (absl::StartsWith(obstacle, "is in use"))
      obstacle = "is in use outside coord; see coordctl topo";
    if (card.mig_enabled()) obstacle = "is in MIG mode, which NCCL does not take";
    if (!obstacle.empty()) Skip(view, card.index(), "it " + obstacle);
    return obstacle.empty();
  }

  void AddCards(const v1::Topology& topology, const CardList& cards, Subject& subject) {
    const v1::Card& first = *cards[0];
    subject.backend = probe::BackendFor(first.vendor());
    diagnosis::Host& shape = subject.shape;
    shape.kind = 1 + Number(absl::StrCat(first.vendor(), " ", first.ascend().family()));
    shape.model = Number(first.model());
    shape.has_meshes = HasGroupRules(first);
    shape.has_planes = first.vendor() == v1::VENDOR_ASCEND;
    if (first.ascend().has_super_pod_id())
      shape.network_switch = Number(absl::StrCat("pod ", first.ascend().super_pod_id()));
    for (const v1::Card* card : cards) {
      subject.cards.push_back(IdentityOf(subject.name, *card));
      shape.cards.push_back(card->index());
    }
    // A link that has lost lanes keeps its class, so that it is found slow. Meshes without a switch
    // have links of different widths by design.
    shape.links.resize(cards.size() * cards.size());
    for (const v1::Link& link : topology.links()) {
      const size_t a = std::ranges::find(shape.cards, link.a()) - shape.cards.begin();
      const size_t b = std::ranges::find(shape.cards, link.b()) - shape.cards.begin();
      if (a == cards.size() || b == cards.size()) continue;
      shape.links[a * cards.size() + b] = shape.links[b * cards.size() + a] =
          link.type() + v1::LinkType_ARRAYSIZE * (link.switched() ? 0 : 1 + link.lanes());
    }
  }

  const v1::JobSpec& spec_;
  const SurveyRules& rules_;
  v1::CheckReport& report_;
  std::map<absl::string_view, const v1::HostPin*> pins_;
  std::map<std::string, uint32_t> numbers_;
};

}  // namespace

v1::HostCards Subject::Place() const {
  v1::HostCards place;
  place.set_node(name);
  place.mutable_cards()->Add(shape.cards.begin(), shape.cards.end());
  return place;
}

absl::StatusOr<std::vector<Subject>> Survey(const v1::JobSpec& spec,
                                            const std::vector<NodeView>& cluster,
                                            const SurveyRules& rules, v1::CheckReport& report) {
  ASSIGN_OR_RETURN(const std::vector<const NodeView*> candidates, Candidates(spec, cluster));
  Surveyor surveyor(spec, rules, report);
  std::vector<Subject> subjects;
  for (const NodeView* view : candidates) {
    if (std::optional<Subject> subject = surveyor.Visit(*view))
      subjects.push_back(*std::move(subject));
  }
  // The planner prefers neighbours, and HCCL wants the servers of a super pod in a row.
  std::ranges::stable_sort(subjects, {},
                           [](const Subject& subject) { return subject.shape.network_switch; });
  return subjects;
}

}  // namespace coord
