#include "coordinator/placement/card_choice.h"

#include <algorithm>
#include <climits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/ranktable/meshes.h"

namespace coord {
namespace {

constexpr size_t kMostSearched = 20;

bool Is910A(const v1::Card& card) { return card.ascend().family() == v1::ASCEND_FAMILY_910A; }

// How good a link is for collectives, roughly in proportion to its bandwidth.
int LinkWeight(const v1::Link& link) {
  constexpr int kFabricLink = 100;
  constexpr uint32_t kMegabytesPerNvlink = 25'000;
  switch (link.type()) {
    case v1::LINK_TYPE_NODE:
      return 2;
    case v1::LINK_TYPE_PHB:
      return 3;
    case v1::LINK_TYPE_PXB:
      return 4;
    case v1::LINK_TYPE_PIX:
      return 5;
    case v1::LINK_TYPE_NVLINK:
    case v1::LINK_TYPE_XGMI:
      return kFabricLink * static_cast<int>(std::clamp(
                               link.has_lanes() ? link.lanes()
                                                : link.megabytes_per_second() / kMegabytesPerNvlink,
                               1U, 1000U));
    case v1::LINK_TYPE_HCCS_SW:
      return kFabricLink - 10;
    case v1::LINK_TYPE_HCCS:
      return kFabricLink;
    case v1::LINK_TYPE_SIO:
      return 2 * kFabricLink;
    default:  // Across NUMA nodes, or not known to be any better.
      return 1;
  }
}

struct Score {
  int weakest = INT_MAX;
  int sum = 0;
  int pairs_on_one_numa_node = 0;
  auto operator<=>(const Score&) const = default;
};

class Search {
 public:
  Search(const v1::Topology& topology, CardList pool, size_t count)
      : pool_(std::move(pool)),
        count_(count),
        one_mesh_(Is910A(*pool_[0]) && count < ranktable::kCardsInBothMeshes),
        weights_(pool_.size(), std::vector<int>(pool_.size(), LinkWeight({}))) {
    const auto position = [this](uint32_t index) -> size_t {
      return std::ranges::find(pool_, index, &v1::Card::index) - pool_.begin();
    };
    for (const v1::Link& link : topology.links()) {
      const size_t a = position(link.a());
      const size_t b = position(link.b());
      if (a < pool_.size() && b < pool_.size()) weights_[a][b] = LinkWeight(link);
    }
    Extend(0, {});
  }

  const CardList& best() const { return best_; }

 private:
  void Extend(size_t from, const Score& score) {
    if (best_score_ && score.weakest < best_score_->weakest) return;
    if (chosen_.size() == count_) {
      if (best_score_ && score <= *best_score_) return;
      best_score_ = score;
      best_.clear();
      for (const size_t position : chosen_) best_.push_back(pool_[position]);
      return;
    }
    for (size_t next = from; next + count_ - chosen_.size() <= pool_.size(); ++next) {
      if (one_mesh_ && !chosen_.empty() &&
          !ranktable::InOneMesh(pool_[chosen_[0]]->index(), pool_[next]->index()))
        return;
      Score extended = score;
      for (const size_t member : chosen_) {
        extended.weakest = std::min(extended.weakest, weights_[member][next]);
        extended.sum += weights_[member][next];
        extended.pairs_on_one_numa_node += pool_[member]->numa() == pool_[next]->numa() ? 1 : 0;
      }
      chosen_.push_back(next);
      Extend(next + 1, extended);
      chosen_.pop_back();
    }
  }

  const CardList pool_;
  const size_t count_;
  const bool one_mesh_;
  std::vector<std::vector<int>> weights_;
  std::vector<size_t> chosen_;
  std::optional<Score> best_score_;
  CardList best_;
};

}  // namespace

bool HasGroupRules(const v1::Card& card) { return Is910A(card); }

absl::StatusOr<CardList> ChooseCards(const v1::Topology& topology, const CardList& free,
                                     size_t count) {
  if (count > free.size()) {
    return absl::ResourceExhaustedError(absl::StrCat(free.size(), " free cards, not ", count));
  }
  if (count == 0) return CardList();
  const bool is_910a = Is910A(*free[0]);
  if (is_910a && !ranktable::MeshesTake(count)) {
    return absl::FailedPreconditionError(
        absl::StrCat("a job takes 1, 2, 4 or 8 cards of a 910A server, not ", count));
  }
  if (count == free.size() && !is_910a) return free;
  const size_t pool_size = std::min(free.size(), std::max(count, kMostSearched));
  const Search search(topology, CardList(free.begin(), free.begin() + pool_size), count);
  if (search.best().empty()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("on a 910A server, ", count,
                     " cards must all be among 0-3 or 4-7, and no such set is free"));
  }
  return search.best();
}

}  // namespace coord
