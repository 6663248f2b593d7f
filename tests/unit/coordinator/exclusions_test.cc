#include "coordinator/fleet/exclusions.h"

#include "absl/strings/str_cat.h"
#include "common/health/problem.h"
#include "common/os/file.h"
#include "coordinator/fleet/room.h"
#include "coordinator/store/store.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using test::Failure;
using test::Must;
using testing::IsEmpty;

constexpr uint32_t kNodes = 400;
constexpr uint32_t kCardsPerNode = 8;
constexpr uint32_t kFaulty = 300;  // Under the cap.

std::string NameOf(uint32_t node) { return absl::StrCat("n", node); }

// One life of a coordinator. Its kind of store has no write-ahead log, so the file counts commits.
struct Life {
  explicit Life(const std::string& directory)
      : store(Must(Store::Open(directory, Store::Kind::kShared))) {
    for (uint32_t node = 0; node < kNodes; ++node) {
      Fleet::Member& member = fleet.Add(NameOf(node), "key");
      member.node.set_cards(kCardsPerNode);
      for (uint32_t index = 0; index < kCardsPerNode; ++index) {
        v1::Card& card = *member.topology.add_cards();
        card.set_index(index);
        card.set_uuid(absl::StrCat("GPU-", node, "-", index));
      }
    }
    EXPECT_EQ(Failure(exclusions.Open()), "OK");
  }

  // SQLite's "file change counter".
  uint32_t Commits() const {
    const std::string file = Must(ReadFile(absl::StrCat(store.directory(), "/", Store::kFile)));
    uint32_t count = 0;
    for (const char byte : file.substr(24, 4)) count = count << 8 | static_cast<uint8_t>(byte);
    return count;
  }

  std::vector<std::string> Quarantined() const {
    std::vector<std::string> places;
    for (const auto& [name, member] : fleet.members()) {
      for (const v1::Card& card : member.topology.cards()) {
        if (card.excluded().starts_with("quarantined"))
          places.push_back(absl::StrCat(name, " card ", card.index()));
      }
    }
    return places;
  }

  EventLoop loop;
  Store store;
  Fleet fleet{loop, absl::Hours(1), {}};
  Room room{loop, store, fleet, ""};
  Exclusions exclusions{loop, store, fleet, room, /*shared=*/false};
};

class ManyQuarantines : public testing::Test {
 protected:
  ManyQuarantines() {
    for (uint32_t node = 0; node < kFaulty; ++node)
      faulty_.push_back({NameOf(node), node % kCardsPerNode, "it is dead"});
  }

  void ExpectAllInForceAndStoredByOneCommit() {
    std::vector<std::string> places;
    places.reserve(faulty_.size());
    for (const Exclusions::Conviction& one : faulty_)
      places.push_back(absl::StrCat(one.node, " card ", one.card.value_or(0)));
    EXPECT_EQ(life_->Quarantined(), places);
    EXPECT_EQ(life_->Commits(), commits_before_ + 1);
    life_.reset();
    EXPECT_EQ(Life(directory_.path()).Quarantined(), places);
  }

  const test::TempDir directory_;
  std::unique_ptr<Life> life_ = std::make_unique<Life>(directory_.path());
  const uint32_t commits_before_ = life_->Commits();
  std::vector<Exclusions::Conviction> faulty_;
};

TEST_F(ManyQuarantines, OfOneCheckAreMadeTogether) {
  ASSERT_EQ(Failure(life_->exclusions.Quarantine("ann", faulty_)), "OK");
  ExpectAllInForceAndStoredByOneCommit();
}

TEST_F(ManyQuarantines, OfOneTurnOfTheLoopAreMadeTogether) {
  for (const Exclusions::Conviction& one : faulty_) {
    Fleet::Member& member = *life_->fleet.Find(one.node);
    v1::HealthProblem& fault = *member.topology.add_health() = LostCard("");
    fault.mutable_card()->set_index(one.card.value_or(0));
    life_->exclusions.OnDescribed(member);
  }
  life_->loop.RunUntil([this] { return !life_->Quarantined().empty(); });
  ExpectAllInForceAndStoredByOneCommit();
}

TEST_F(ManyQuarantines, AreNotMadeIfOneCannotBe) {
  faulty_.push_back({NameOf(0), kCardsPerNode, "it is dead"});
  EXPECT_TRUE(absl::IsNotFound(life_->exclusions.Quarantine("ann", faulty_)));
  EXPECT_THAT(life_->Quarantined(), IsEmpty());
  EXPECT_EQ(life_->Commits(), commits_before_);
}

}  // namespace
}  // namespace coord
