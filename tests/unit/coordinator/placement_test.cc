#include "coordinator/placement/placement.h"

#include <rapidcheck.h>

#include <bit>
#include <climits>
#include <set>

#include "absl/strings/str_join.h"
#include "agent/discovery/discovery.h"
#include "common/text/index_list.h"
#include "coordinator/placement/hccl_placement.h"
#include "coordinator/placement/offer.h"
#include "tests/unit/support/made_up_cluster.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using test::Failure;
using test::MadeUpHost;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;

class Placement : public testing::Test, public test::MadeUpCluster {
 protected:
  absl::StatusOr<v1::Plan> Try(const std::string& spec) {
    return Place(test::Proto<v1::JobSpec>(spec), views);
  }

  // "n1:0 n1:1 n2:0-1": each rank's node and cards.
  std::string Seats(const std::string& spec) {
    const absl::StatusOr<v1::Plan> plan = Try(spec);
    if (!plan.ok()) return Failure(plan);
    std::vector<std::string> seats;
    for (const v1::NodePlan& node : plan->nodes()) {
      for (const v1::RankPlan& rank : node.ranks())
        seats.push_back(node.name() + ":" + FormatIndexList(rank.cards()));
    }
    return absl::StrJoin(seats, " ");
  }

  // "n1 n3": the nodes of the plan that follows `earlier`.
  std::string NodesAfter(const v1::Plan& earlier, const std::string& spec) {
    const v1::Plan plan = Must(Place(test::Proto<v1::JobSpec>(spec), views, earlier));
    std::vector<std::string> names;
    for (const v1::NodePlan& node : plan.nodes()) names.push_back(node.name());
    return absl::StrJoin(names, " ");
  }

  std::vector<std::string> Cpus(const std::string& spec) {
    const v1::Plan plan = Must(Try(spec));
    std::vector<std::string> cpus;
    for (const v1::RankPlan& rank : plan.nodes(0).ranks()) cpus.push_back(rank.cpus());
    return cpus;
  }

  v1::Topology& AddAscend(v1::AscendFamily family, uint32_t cards = 8) {
    v1::Topology& host = Add(MadeUpHost({.cards = cards}));
    for (v1::Card& card : *host.mutable_cards()) {
      card.set_vendor(v1::VENDOR_ASCEND);
      card.mutable_ascend()->set_family(family);
    }
    return host;
  }
};

TEST_F(Placement, FlagsShapeTheJob) {
  Add(MadeUpHost({.cards = 0}));
  for (int i = 0; i < 3; ++i) Add(MadeUpHost({.cards = 4}));
  EXPECT_EQ(Seats(""), "n2:0 n2:1 n2:2 n2:3");
  EXPECT_EQ(Seats("ranks: 5"), "n2:0 n2:1 n2:2 n3:0 n3:1");
  EXPECT_EQ(Seats("ranks: 4 ranks_per_node: 2 exclude: 'n2'"), "n3:0 n3:1 n4:0 n4:1");
  EXPECT_EQ(Seats("hosts: ['n4', 'n2'] cards: [1, 3]"), "n4:1 n4:3 n2:1 n2:3");
  EXPECT_EQ(Seats("cards_per_rank: 2"), "n2:0-1 n2:2-3");
  EXPECT_EQ(Seats("nodes: 2 all_cards_per_rank: true"), "n2:0-3 n3:0-3");
  EXPECT_EQ(Seats("nodes: 2 no_cards: true"), "n1: n2:");
  EXPECT_EQ(Seats("hosts: 'n1' ranks: 2"), "n1: n1:");
}

TEST_F(Placement, ARankIsBoundNearTheCardThatATableGivesIt) {
  AddAscend(v1::ASCEND_FAMILY_910B);
  constexpr char kTable[] = R"({"status": "completed", "version": "1.0", "server_list": [
      {"server_id": "n1", "device": [{"device_id": "7", "rank_id": "0"},
                                     {"device_id": "0", "rank_id": "1"}]}]})";
  const auto place = [&](const std::string& more) {
    auto spec = test::Proto<v1::JobSpec>("hccl { rank_table: 't' } " + more);
    return PlaceForHccl(spec, kTable, views);
  };
  const v1::RankPlan first = Must(place("bind: BIND_MODE_NUMA")).nodes(0).ranks(0);
  EXPECT_THAT(first.cards(), ElementsAre(7));
  EXPECT_EQ(first.cpus(), "48-95");
  EXPECT_EQ(Must(place("bind: BIND_MODE_LISTS bind_lists: ['1', '2']")).nodes(0).ranks(0).cpus(),
            "1");
  views[0].holders[7] = "job 1 rank 0";
  EXPECT_TRUE(absl::IsResourceExhausted(place("").status()));
}

TEST_F(Placement, NeverShrinksSilently) {
  v1::CardProcess& holder = *Add().mutable_cards(3)->add_processes();
  holder = test::Proto<v1::CardProcess>("pid: 42 user: 'ann' command: 'python'");
  EXPECT_TRUE(absl::IsResourceExhausted(Try("").status()));
  EXPECT_THAT(Seats(""), HasSubstr("card 3 is in use by pid 42 (user ann, command python)"));
  EXPECT_THAT(Must(Try("ranks: 7")).left_out(),
              ElementsAre("n1: card 3 is in use by pid 42 (user ann)"));
  EXPECT_TRUE(absl::IsFailedPrecondition(Try("ranks_per_node: 9").status()));
  EXPECT_THAT(Seats("cards_per_rank: 3"), HasSubstr("8 cards do not divide"));
  EXPECT_THAT(Seats("cards: 9"), HasSubstr("it has cards 0-7, not all of 9"));

  Add();
  EXPECT_EQ(Must(Try("")).nodes(0).name(), "n2");
  EXPECT_THAT(Must(Try("")).left_out(), ElementsAre(testing::EndsWith("pid 42 (user ann)")));
  EXPECT_THAT(Seats("hosts: ['n1', 'n2']"), HasSubstr("needs 2 nodes, and 1 of 2 can take it"));
  node(1).set_state(v1::NODE_STATE_LOST);
  EXPECT_THAT(Seats("nodes: 2 no_cards: true"), HasSubstr("n2: it is lost"));
}

TEST_F(Placement, APlanCountsMostOfTheNodesThatItLeavesOut) {
  for (int i = 0; i < 151; ++i) Add(MadeUpHost({.cards = 1}));
  for (int i = 0; i < 150; ++i) views[i].holders[0] = "job 1";
  const v1::Plan plan = Must(Try(""));
  ASSERT_EQ(plan.left_out_size(), 101);
  EXPECT_EQ(plan.left_out(99), "n100: the job needs 1 card there, and card 0 is held by job 1");
  EXPECT_EQ(plan.left_out(100), "and 50 more");
  EXPECT_TRUE(absl::IsResourceExhausted(Try("nodes: 151").status()));
}

TEST_F(Placement, ARestartKeepsItsNodesAndItsKindOfCards) {
  for (int i = 0; i < 2; ++i) AddAscend(v1::ASCEND_FAMILY_910B);
  for (int i = 0; i < 3; ++i) Add();
  const v1::Plan earlier = Must(Try("hosts: ['n4', 'n5']"));
  EXPECT_EQ(NodesAfter(earlier, "nodes: 2"), "n4 n5");
  EXPECT_EQ(NodesAfter(earlier, "nodes: 2 hosts: ['n3', 'n4', 'n5']"), "n4 n5");
  node(3).set_state(v1::NODE_STATE_LOST);
  EXPECT_EQ(NodesAfter(earlier, "nodes: 2"), "n5 n3");
  EXPECT_EQ(NodesAfter(earlier, "nodes: 2 hosts: ['n3', 'n4', 'n5']"), "n3 n5");
  EXPECT_TRUE(absl::IsResourceExhausted(
      Place(test::Proto<v1::JobSpec>("nodes: 2 exclude: 'n3'"), views, earlier).status()));
}

TEST_F(Placement, ARestartTakesSparesAtItsOwnSwitchesAndKeepsThemWhole) {
  for (const char* name : {"c", "a", "a", "b", "b", "a", "a"})
    (*Add().mutable_labels())["switch"] = name;
  const v1::Plan earlier = Must(Try("hosts: ['n2', 'n3', 'n4', 'n5']"));
  node(1).set_state(v1::NODE_STATE_LOST);
  EXPECT_EQ(NodesAfter(earlier, "nodes: 4"), "n3 n6 n4 n5");
}

TEST_F(Placement, EachHostIsBoundAsIfItWereAlone) {
  Add();
  Add();
  Add().set_allowed_cpus("0-23,48-95");
  Add().mutable_cores()->SwapElements(0, 23);
  Add().mutable_numa(1)->set_id(5);
  Add().mutable_cards(0)->set_cpus("48-95");
  Add().mutable_cards(0)->set_numa(1);
  Add().mutable_cards(0)->set_numa_assumed(true);
  Add().mutable_cards(7)->set_withheld(true);
  Add();
  views.back().holders[0] = "job 1";
  const auto binding = [](const v1::NodePlan& node) {
    std::string text = absl::StrJoin(node.notes(), ";");
    for (const v1::RankPlan& rank : node.ranks())
      absl::StrAppend(&text, " ", rank.cpus(), "@", absl::StrJoin(rank.numa(), ","));
    return text;
  };
  for (const std::string shape : {"ranks_per_node: 7", "ranks_per_node: 7 bind: BIND_MODE_NUMA"}) {
    const v1::Plan plan = Must(Try(absl::StrCat(shape, " nodes: ", views.size())));
    for (const v1::NodePlan& node : plan.nodes()) {
      const v1::Plan alone = Must(Try(absl::StrCat(shape, " hosts: '", node.name(), "'")));
      EXPECT_EQ(binding(node), binding(alone.nodes(0))) << node.name();
    }
  }
}

TEST_F(Placement, ANodeThatTakesARankFewerNeedsOnlySoManyCards) {
  for (int i = 0; i < 2; ++i) Add(MadeUpHost({.cards = 3}));
  views[0].holders = {{0, "job 1"}};
  for (const char* spec : {"ranks: 5", "ranks: 5 nodes: 2", "ranks: 5 hosts: ['n1', 'n2']"})
    EXPECT_EQ(Seats(spec), "n1:1 n1:2 n2:0 n2:1 n2:2") << spec;

  views[1].holders = {{0, "job 1"}};
  EXPECT_TRUE(absl::IsResourceExhausted(Try("ranks: 5").status()));
  EXPECT_THAT(Seats("ranks: 5"), HasSubstr("n2: the job needs 3 cards there, and card 0 is held"));
  views[0].holders[1] = "job 1";
  EXPECT_THAT(Seats("ranks: 5"), HasSubstr("n1: the job needs 2 cards there"));
}

TEST_F(Placement, AnUnevenJobWaitsOnlyIfEnoughNodesCanEverTakeTheLargerShare) {
  for (const uint32_t cards : {3, 2, 2}) Add(MadeUpHost({.cards = cards}));
  EXPECT_EQ(Seats("ranks: 7"), "n1:0 n1:1 n1:2 n2:0 n2:1 n3:0 n3:1");
  EXPECT_THAT(Seats("ranks: 8"), HasSubstr("hold at most 7"));
  EXPECT_TRUE(absl::IsFailedPrecondition(Try("ranks: 8 nodes: 3").status()));
  views[0].holders = {{0, "job 1"}};
  EXPECT_TRUE(absl::IsResourceExhausted(Try("ranks: 7 nodes: 3").status()));
  views[1].holders = {{0, "job 1"}};
  EXPECT_TRUE(absl::IsResourceExhausted(Try("ranks: 7 nodes: 3").status()));
}

TEST_F(Placement, ARestartKeepsANodeThatCanStillTakeTheSmallerShare) {
  for (int i = 0; i < 4; ++i) Add();
  const v1::Plan earlier = Must(Try("ranks: 15 hosts: ['n2', 'n3']"));
  for (const int i : {0, 1}) views[i].holders = {{0, "a failed test"}};
  EXPECT_EQ(NodesAfter(earlier, "ranks: 15 nodes: 2"), "n2 n3");
  views[2].holders = views[1].holders;
  EXPECT_EQ(NodesAfter(earlier, "ranks: 15 nodes: 2"), "n2 n4");
}

TEST_F(Placement, ACountOfRanksWaitsOnlyIfItCanEverFit) {
  Add(MadeUpHost({.cards = 0}));
  Add();
  views[1].holders = {{0, "job 1"}};
  EXPECT_TRUE(absl::IsResourceExhausted(Try("ranks: 8").status()));
  EXPECT_THAT(Seats("ranks: 8"), HasSubstr("needs 8 cards there, and card 0 is held by job 1"));
  EXPECT_THAT(Seats("ranks: 9"), HasSubstr("hold at most 8"));
}

TEST_F(Placement, UnknownHardwareIsNotTakenForNone) {
  Add(MadeUpHost({.cards = 0}));
  Add({});
  node(1).set_state(v1::NODE_STATE_DISCOVERING);
  EXPECT_THAT(Seats(""), HasSubstr("not known yet whether n2 has cards"));
  EXPECT_EQ(Seats("nodes: 2 no_cards: true"), "n1: n2:");
  EXPECT_THAT(Seats("hosts: 'n1' all_cards_per_rank: true"), HasSubstr("n1: it has no cards"));
}

TEST_F(Placement, LoopbackIsNotOfferedToAnotherHost) {
  for (const int i : {0, 1}) {
    Add(MadeUpHost({.cards = 0}));
    node(i).mutable_info()->mutable_preferred()->set_address("127.0.0.1");
    node(i).mutable_info()->add_addresses()->set_address(absl::StrCat("10.0.0.", i));
  }
  EXPECT_THAT(Seats("nodes: 2"), HasSubstr("n2: its address would be on loopback"));
}

TEST_F(Placement, AJobsCardsAreOfOneKind) {
  Add();
  AddAscend(v1::ASCEND_FAMILY_910B);
  AddAscend(v1::ASCEND_FAMILY_910B);
  EXPECT_EQ(Seats("nodes: 2 ranks_per_node: 1"), "n2:0 n3:0");
  EXPECT_THAT(Seats("hosts: ['n1', 'n2']"), HasSubstr("n2: its cards are Ascend 910B, not NVIDIA"));
}

TEST_F(Placement, Keeps910AGroups) {
  AddAscend(v1::ASCEND_FAMILY_910A);
  views[0].holders = {{0, "job 1"}};
  EXPECT_EQ(Seats("ranks: 4"), "n1:4 n1:5 n1:6 n1:7");
  EXPECT_THAT(Seats("ranks: 3"), HasSubstr("1, 2, 4 or 8 cards"));
  views[0].holders[7] = "job 1";
  EXPECT_THAT(Seats("ranks: 4"), HasSubstr("among 0-3 or 4-7"));
}

TEST_F(Placement, RanksAreNotCrowdedInto910ASharesThatCannotWork) {
  for (const uint32_t free : {3, 3, 2, 2}) {
    AddAscend(v1::ASCEND_FAMILY_910A);
    for (uint32_t card = free; card < 8; ++card) views.back().holders[card] = "job 1";
  }
  EXPECT_EQ(Must(Try("ranks: 8")).nodes_size(), 4);
}

TEST_F(Placement, NeighboursGetAdjacentRanks) {
  for (const char* name : {"b", "a", "b", "a", "a", "c"})
    (*Add().mutable_labels())["switch"] = name;
  EXPECT_EQ(Seats("nodes: 6 no_cards: true"), "n1: n3: n2: n4: n5: n6:");
  EXPECT_EQ(Seats("nodes: 3 no_cards: true"), "n2: n4: n5:");
  EXPECT_EQ(Seats("nodes: 2 no_cards: true"), "n1: n3:");
  EXPECT_EQ(Seats("no_cards: true labels {key: 'switch' value: 'c'}"), "n6:");
}

TEST_F(Placement, SuperPodsStayWhole) {
  for (const uint32_t pod : {9, 4, 9, 4}) {
    AddAscend(v1::ASCEND_FAMILY_A3, 1).mutable_cards(0)->mutable_ascend()->set_super_pod_id(pod);
  }
  EXPECT_EQ(Seats("nodes: 4"), "n1:0 n3:0 n2:0 n4:0");
}

TEST_F(Placement, BindsRanksNearTheirCards) {
  v1::Topology& host = Add(MadeUpHost({.cards = 4}));
  EXPECT_THAT(Cpus(""), ElementsAre("0-23", "24-47", "48-71", "72-95"));
  EXPECT_THAT(Cpus("cards: 1"), ElementsAre("24-47"));
  EXPECT_THAT(Cpus("cards_per_rank: 2"), ElementsAre("0-47", "48-95"));
  EXPECT_THAT(Cpus("cards: [1, 2] bind: BIND_MODE_NUMA"), ElementsAre("0-47", "48-95"));
  EXPECT_THAT(Cpus("cards: 1 bind: BIND_MODE_NONE"), ElementsAre(""));
  EXPECT_THAT(Cpus("no_cards: true"), ElementsAre(""));
  EXPECT_THAT(Cpus("no_cards: true ranks: 2 bind: BIND_MODE_AUTO"), ElementsAre("0-47", "48-95"));
  EXPECT_THAT(Cpus("ranks: 2 bind: BIND_MODE_LISTS bind_lists: '4-9'"), ElementsAre("4-9", "4-9"));
  EXPECT_THAT(Seats("bind: BIND_MODE_LISTS bind_lists: '90-99'"),
              HasSubstr("n1: --bind 90-99 does not fit"));
  EXPECT_THAT(Seats("bind: BIND_MODE_LISTS bind_lists: ['1', '2']"),
              HasSubstr("2 lists for 4 ranks"));

  host.set_allowed_cpus("2-3,50-53");
  EXPECT_THAT(Cpus(""), ElementsAre("2-3", "2-3", "50-51", "52-53"));
  EXPECT_THAT(Must(Try("")).nodes(0).notes(), ElementsAre(HasSubstr("ranks share")));
}

template <typename T>
T Any(T least, T most) {
  return *rc::gen::resize(100, rc::gen::inRange<T>(least, most + 1));
}

TEST(PlacementProperties, JobsGetTheirOwnCardsAndCores) {
  EXPECT_TRUE(rc::check([] {
    test::MadeUpCluster cluster;
    const test::HostShape shape{Any(1U, 8U), Any(1U, 3U), Any(1U, 6U)};
    const uint32_t cores = shape.numa_nodes * shape.cores_per_numa_node;
    const uint32_t first_core = Any(0, 2) == 0 ? Any(0U, cores - 1) : 0;
    for (int i = Any(1, 3); i > 0; --i) {
      cluster.Add(MadeUpHost(shape))
          .set_allowed_cpus(absl::StrCat(2 * first_core, "-", 2 * cores - 1));
    }
    const uint32_t most_cards_per_numa_node =
        (shape.cards + shape.numa_nodes - 1) / shape.numa_nodes;
    const bool cores_suffice = first_core + most_cards_per_numa_node <= shape.cores_per_numa_node;

    std::set<std::pair<std::string, uint32_t>> taken_cpus;
    for (int job = 0; job < 6; ++job) {
      v1::JobSpec spec;
      spec.set_ranks(job == 0 ? 1 : Any(0U, 6U));
      spec.set_cards_per_rank(job == 0 ? 1 : Any(0U, 2U));
      const absl::StatusOr<v1::Plan> plan = Place(spec, cluster.views);
      RC_ASSERT(plan.ok() || job > 0);
      if (!plan.ok()) continue;
      RC_ASSERT(plan->DebugString() == Place(spec, cluster.views)->DebugString());
      RC_ASSERT(spec.ranks() == 0 || plan->world_size() == spec.ranks());
      for (const v1::NodePlan& node : plan->nodes()) {
        NodeView& view = *std::ranges::find(cluster.views, node.name(), &NodeView::name);
        for (const v1::RankPlan& rank : node.ranks()) {
          RC_ASSERT(rank.cards_size() == std::max<int>(spec.cards_per_rank(), 1));
          for (const uint32_t card : rank.cards())
            RC_ASSERT(view.holders.emplace(card, "a job").second);
          RC_ASSERT(!rank.cpus().empty());
          for (const uint32_t cpu : Must(ParseIndexList(rank.cpus()))) {
            RC_ASSERT(cpu >= 2 * first_core && cpu < 2 * cores);
            RC_ASSERT(taken_cpus.emplace(node.name(), cpu).second || !cores_suffice);
          }
        }
      }
    }
  }));
}

// The weakest link among them and then the sum of all, with weights that are not the product's own.
std::pair<int, int> Connectedness(const v1::Topology& host, uint32_t card_set) {
  int weakest = INT_MAX;
  int sum = 0;
  for (const v1::Link& link : host.links()) {
    if ((card_set >> link.a() & card_set >> link.b() & 1) == 0) continue;
    const bool fabric = link.type() == v1::LINK_TYPE_NVLINK || link.type() == v1::LINK_TYPE_HCCS;
    const int weight = fabric ? 50 * std::max<int>(link.lanes(), 1) : link.type();
    weakest = std::min(weakest, weight);
    sum += weight;
  }
  return {weakest, sum};
}

void ExpectBestOfAllSubsets(const v1::Topology& host, uint32_t free_set) {
  CardList free = OwnCards(host);
  std::erase_if(free, [&](const v1::Card* card) { return (free_set >> card->index() & 1) == 0; });
  for (const int count : {2, 4}) {
    std::pair<int, int> best;
    for (uint32_t subset = free_set; subset != 0; subset = (subset - 1) & free_set) {
      if (std::popcount(subset) == count) best = std::max(best, Connectedness(host, subset));
    }
    uint32_t chosen = 0;
    for (const v1::Card* card : Must(ChooseCards(host, free, count))) chosen |= 1 << card->index();
    EXPECT_EQ(std::popcount(chosen & free_set), count);
    EXPECT_EQ(Connectedness(host, chosen), best) << count << " of " << free_set;
  }
}

TEST(CardChoice, EqualsBruteForceOnTheCubeMesh) {
  SKIP_WITHOUT_SAMPLES();
  const v1::Topology host =
      Must(ReadSavedTopology({.nvidia_smi = test::SamplePath("nvidia/topo-8xV100-cube-mesh.txt")}));
  for (uint32_t free = 0; free < 256; ++free) {
    if (std::popcount(free) >= 4) ExpectBestOfAllSubsets(host, free);
  }
}

TEST(CardChoice, EqualsBruteForceOnBox16) {
  SKIP_WITHOUT_SAMPLES();
  const v1::Topology host = Must(
      ReadSavedTopology({.npu_smi = {test::SamplePath("ascend/npu-smi/topo_910b_box16.txt")}}));
  for (uint32_t free = 0xFFFF; free > 1000; free -= 997) {
    if (std::popcount(free) >= 4) ExpectBestOfAllSubsets(host, free);
  }
}

}  // namespace
}  // namespace coord
