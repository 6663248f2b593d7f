#include "coordinator/diagnosis/crossing.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <tuple>

namespace coord::diagnosis {
namespace {

constexpr int kMostRounds = 48;
constexpr size_t kMostVisits = 12;
constexpr size_t kHostsConsidered = 16;  // On each side.

}  // namespace

Crossing::Crossing(const Layout& layout, std::vector<Party> parties)
    : layout_(layout), parties_(std::move(parties)) {
  for (const Party& party : parties_) doubted_.insert(party.doubted.begin(), party.doubted.end());
}

std::pair<uint32_t, uint32_t> Crossing::PathOf(Unit a, Unit b) const {
  return {layout_.HostOf(std::min(a, b)), layout_.HostOf(std::max(a, b))};
}

Crossing::Answer Crossing::AnswerFor(Unit doubted) const {
  Answer answer{.passed = IsSound(doubted)};
  if (!met_.contains(doubted)) return answer;
  for (const auto& [partner, test] : met_.at(doubted)) {
    answer.tests.push_back(test);
    const auto path = proven_paths_.find(PathOf(doubted, partner));
    if (answer.passed || !IsSound(partner) || path == proven_paths_.end()) continue;
    answer.witnesses.insert(partner);
    answer.tests.push_back(path->second);
  }
  return answer;
}

bool Crossing::IsCutOff(uint32_t host) const {
  return !parties_[host].is_reachable &&
         std::ranges::all_of(parties_[host].doubted, [&](Unit unit) {
           if (!met_.contains(unit)) return false;
           std::set<uint32_t> hosts;
           for (const auto& [partner, test] : met_.at(unit)) {
             const uint32_t other = layout_.HostOf(partner);
             if (IsSound(partner) && parties_[other].is_reachable) hosts.insert(other);
           }
           return hosts.size() >= 2;
         });
}

std::vector<Crossing::Meeting> Crossing::PlanVisit(uint32_t home, uint32_t host) const {
  if (layout_.hosts()[home].kind != layout_.hosts()[host].kind) return {};
  Group partners = parties_[host].sound;
  std::ranges::copy_if(parties_[host].doubted, std::back_inserter(partners),
                       [this](Unit unit) { return IsSound(unit) || IsOpen(unit); });
  Group guests;
  std::ranges::copy_if(parties_[home].doubted, std::back_inserter(guests),
                       [this](Unit unit) { return IsOpen(unit); });
  if (!proven_paths_.contains(std::minmax(home, host))) {
    std::ranges::copy(parties_[home].sound, std::back_inserter(guests));
    std::ranges::copy_if(parties_[home].doubted, std::back_inserter(guests),
                         [this](Unit unit) { return IsSound(unit); });
  }
  std::vector<Meeting> visit;
  for (const Unit guest : guests) {
    // Sound partners come first, and then the one with the same index, which is on the same rail.
    std::optional<std::tuple<bool, bool, Unit>> best;
    const auto known = met_.find(guest);
    for (const Unit partner : partners) {
      const bool is_off_rail = layout_.IndexOf(partner) != layout_.IndexOf(guest);
      if ((is_off_rail && layout_.hosts()[home].has_planes) ||
          (known != met_.end() && known->second.contains(partner))) {
        continue;
      }
      const std::tuple offer(!IsSound(partner), is_off_rail, partner);
      if (!best || offer < *best) best = offer;
    }
    if (!best) continue;
    visit.emplace_back(guest, std::get<2>(*best));
    std::erase(partners, visit.back().second);
  }
  return visit;
}

std::vector<Group> Crossing::NextRound() {
  planned_.clear();
  if (++rounds_ > kMostRounds) return {};
  std::set<uint32_t> free;
  for (uint32_t host = 0; host < parties_.size(); ++host) {
    if (parties_[host].takes_guests) free.insert(free.end(), host);
  }
  std::vector<bool> has_guests(parties_.size());
  for (uint32_t home = 0; home < parties_.size(); ++home) {
    const auto is_open = [this](Unit unit) { return IsOpen(unit); };
    if (has_guests[home] || std::ranges::none_of(parties_[home].doubted, is_open) ||
        visits_[home].size() >= kMostVisits || IsCutOff(home)) {
      continue;
    }
    std::vector<Meeting> best;
    std::tuple<int, bool, int> best_score;
    const auto consider = [&](auto next, const auto& end) {
      for (size_t seen = 0; next != end && seen < kHostsConsidered; ++next, ++seen) {
        std::vector<Meeting> visit = PlanVisit(home, *next);
        int witnesses = 0;
        for (const auto& [guest, partner] : visit)
          witnesses += !IsSound(guest) && IsSound(partner) ? 1 : 0;
        const std::tuple score(-static_cast<int>(visits_[home].count(*next)),
                               parties_[*next].is_reachable && witnesses > 0, witnesses);
        if (visit.empty() || (!best.empty() && score <= best_score)) continue;
        best = std::move(visit);
        best_score = score;
      }
    };
    consider(free.upper_bound(home), free.end());
    consider(std::make_reverse_iterator(free.lower_bound(home)), free.rend());
    if (best.empty()) continue;
    const uint32_t host = layout_.HostOf(best[0].second);
    visits_[home].insert(host);
    has_guests[host] = true;
    free.erase(host);
    free.erase(home);
    planned_.insert(planned_.end(), best.begin(), best.end());
  }
  std::vector<Group> round;
  round.reserve(planned_.size());
  for (const auto& [a, b] : planned_) round.push_back({std::min(a, b), std::max(a, b)});
  return round;
}

void Crossing::Record(TestId first, std::span<const Result> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    const auto [a, b] = planned_[i];
    met_[a][b] = met_[b][a] = first + i;
    if (!results[i].passed()) continue;
    proven_paths_.try_emplace(PathOf(a, b), first + i);
    for (const Unit unit : {a, b}) {
      doubted_.erase(unit);
      parties_[layout_.HostOf(unit)].is_reachable = true;
    }
  }
}

}  // namespace coord::diagnosis
