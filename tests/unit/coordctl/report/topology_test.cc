// All hosts here are made up.
#include "coordctl/report/topology.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "common/text/host_list.h"
#include "common/text/host_names.h"
#include "coordctl/report/page.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

std::string Draw(const std::string& cluster) {
  return TopologyText(test::Proto<v1::ClusterTopology>(cluster));
}

// Hosts n1, n2 and so on, alike but for their cards' serials.
v1::ClusterTopology Cluster(int hosts, int cards = 4, v1::LinkType type = v1::LINK_TYPE_HCCS) {
  v1::ClusterTopology cluster;
  for (int number = 1; number <= hosts; ++number) {
    v1::Topology& host = *cluster.add_nodes();
    host = test::Proto<v1::Topology>("numa { memory_bytes: 0x8000000000 } nics { name: 'ib0' }");
    host.set_name(absl::StrCat("n", number));
    for (int b = 0; b < cards; ++b) {
      v1::Card& card = *host.add_cards();
      card.set_index(b);
      card.set_model("910B");
      card.set_serial(absl::StrCat(number, "-", b));
      for (int a = 0; a < b; ++a) {
        v1::Link& link = *host.add_links();
        link.set_a(a);
        link.set_b(b);
        link.set_type(type);
      }
    }
  }
  return cluster;
}

size_t Width(absl::string_view text) {
  ptrdiff_t widest = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    widest =
        std::max(widest, std::ranges::count_if(line, [](char c) { return (c & 0xC0) != 0x80; }));
  }
  return widest;
}

TEST(TopologyText, DrawsAHost) {
  EXPECT_EQ(Draw(R"(nodes {
    name: "gpu1" architecture: "x86_64" cpu_model: "Xeon" allowed_cpus: "0-7"
    packages { id: 0 cpus: "0-7" }
    numa { id: 0 cpus: "0-3" package: 0 memory_bytes: 0x400000000 }
    numa { id: 8 cpus: "4-7" package: 0 }
    cards { index: 3 model: "V100" bus_id: "0000:b7:00.0" numa: 8 cpus: "4-7" numa_assumed: true
            unusable: "it is lost" }
    cards { index: 0 model: "V100" bus_id: "0000:34:00.0" numa: 0 cpus: "0-3" nearest_nic: "ib0"
            holder: "job 42 rank 3" health: "OK" processes { pid: 5 } }
    cards { index: 1 model: "V100" bus_id: "0000:36:00.0" numa: 0 cpus: "2-3" health: "Warning"
            processes { pid: 77 user: "ann" command: "python" } }
    links { a: 0 b: 1 type: LINK_TYPE_NVLINK lanes: 2 }
    links { a: 1 b: 3 type: LINK_TYPE_SYS }
    nics { name: "ib0" rdma_device: "mlx5_0" bus_id: "0000:35:00.0" numa: 0 }
    problems: "NVML did not answer"
  })"),
            R"(gpu1
  3 cards: V100
  Xeon, x86_64, allowed CPUs 0-7
  └─ package 0  CPUs 0-7
     ├─ NUMA 0  CPUs 0-3  memory 16 GiB
     │  ├─ card 0  0000:34:00.0            near ib0  job 42 rank 3
     │  ├─ card 1  0000:36:00.0  CPUs 2-3            Warning
     │  └─ NIC ib0  0000:35:00.0  RDMA mlx5_0
     └─ NUMA 8  CPUs 4-7  memory unknown
        └─ card 3  0000:b7:00.0                      NUMA assumed, UNUSABLE

     0    1    3
  0  -    NV2  ?
  1  NV2  -    SYS
  3  ?    SYS  -

Links
  NV   NVLink (NV2 is two bonded links)
  SYS  PCIe, across NUMA nodes
  ?    unknown

In use
  card 1: pid 77 (ann, python)

Needs attention
  card 1: health Warning
  card 3: unusable: it is lost
  NVML did not answer
)");
}

TEST(TopologyText, ShowsUnknownAsUnknown) {
  EXPECT_EQ(Draw("nodes { cards { index: 0 } cards { index: 1 numa: 2 } }"), R"(unnamed host
  2 cards: unknown model
  ├─ NUMA 2
  │  └─ card 1  bus unknown
  └─ NUMA unknown
     └─ card 0  bus unknown

  The links between the cards are unknown.
)");
  EXPECT_EQ(Draw("nodes { name: 'cpu' }"), "cpu\n  no cards found\n");
  EXPECT_EQ(Draw(""), "No hosts.\n");
}

TEST(TopologyText, ListsProcessesInTheOrderOfTheirCards) {
  EXPECT_THAT(
      Draw("nodes { cards { processes { pid: 9 } } cards { index: 1 processes { pid: 1 } } }"),
      EndsWith("In use\n  card 0: pid 9\n  card 1: pid 1\n"));
}

TEST(TopologyText, AWithheldCardIsNoFault) {
  EXPECT_THAT(Draw("nodes { name: 'n' cards { unusable: 'not in the container' withheld: true } }"),
              AllOf(EndsWith("Withheld from jobs\n  card 0: not in the container\n"),
                    Not(HasSubstr("UNUSABLE"))));
}

TEST(TopologyText, FitsIn100ColumnsWithEveryTypeOfLink) {
  for (int type = v1::LinkType_MIN; type <= v1::LinkType_MAX; ++type) {
    for (int cards : {16, 40}) {
      v1::ClusterTopology cluster = Cluster(1, cards, static_cast<v1::LinkType>(type));
      for (v1::Link& link : *cluster.mutable_nodes(0)->mutable_links()) link.set_lanes(18);
      const std::string text = TopologyText(cluster);
      EXPECT_LE(Width(text), 100) << text;
      EXPECT_EQ(text.find('?') != std::string::npos, type == v1::LINK_TYPE_UNKNOWN) << text;
    }
  }
}

TEST(TopologyText, SaysWhenThereAreTooManyCardsForAMatrix) {
  EXPECT_THAT(TopologyText(Cluster(1, 129)), EndsWith("up to 128 cards; -o json lists them.\n"));
}

TEST(TopologyText, FoldsLikeHostsAndSaysHowEachOddOneDiffers) {
  v1::ClusterTopology cluster = Cluster(1000);
  const auto host = [&](int number) { return cluster.mutable_nodes(number - 1); };
  host(2)->mutable_numa(0)->set_memory_bytes(0x8000000000 - (100 << 20));
  host(10)->mutable_cards()->RemoveLast();
  host(20)->mutable_links(0)->set_type(v1::LINK_TYPE_PHB);
  host(30)->mutable_numa(0)->set_memory_bytes(0x7800000000);
  host(40)->clear_nics();
  host(50)->mutable_cards(1)->set_driver_version("23.0");
  host(60)->set_allowed_cpus("0-3");
  const std::string text = TopologyText(cluster);
  EXPECT_THAT(text, StartsWith("n[1-9,11-19,21-29,31-39,41-49,51-59,61-1000]  (994 hosts alike)"));
  EXPECT_THAT(text, HasSubstr("\nn10  (differs from the 994 like n1)\n  3 cards"));
  EXPECT_THAT(text, HasSubstr("\nn60  (differs from the 994 like n1)\n  Not drawn"));
  EXPECT_THAT(text, EndsWith(R"(Needs attention
  n10  card 3: missing
  n20  link 0-1: PHB, not HCCS
  n30  NUMA 0: 480 GiB, not 512 GiB
  n40  NIC ib0: missing
  n50  card 1: other driver_version
  n60  host: other allowed_cpus
)"));
}

TEST(TopologyText, AnotherKindOfServerIsNotOdd) {
  v1::ClusterTopology cluster = Cluster(100);
  for (int i = 0; i < 30; ++i) cluster.mutable_nodes(i)->set_cpu_model("other");
  for (v1::Card& card : *cluster.mutable_nodes(99)->mutable_cards()) card.set_model("310P");
  EXPECT_THAT(TopologyText(cluster),
              AllOf(StartsWith("n[31-99] "), HasSubstr("\nn[1-30] "), HasSubstr("\nn100\n"),
                    Not(HasSubstr("differs")), Not(HasSubstr("Needs attention"))));
}

TEST(TopologyText, FoldingLosesNoHolderOrFault) {
  v1::ClusterTopology cluster = Cluster(300);
  for (int rank = 0; rank < 8; ++rank) {
    cluster.mutable_nodes(rank / 4)->mutable_cards(rank % 4)->set_holder(
        absl::StrCat("job 42 rank ", rank));
  }
  cluster.mutable_nodes(6)->mutable_cards(2)->set_unusable("it is lost");
  for (int i = 100; i < 300; i += 2) cluster.mutable_nodes(i)->add_problems("no hccn.conf");
  const std::string text = TopologyText(cluster);
  EXPECT_THAT(text, AllOf(StartsWith("n[1-300] "), HasSubstr("  n[1-2]  cards 0-3: job 42\n"),
                          HasSubstr("  n7  card 2: unusable: it is lost\n  n[101,103,"),
                          EndsWith("299]  no hccn.conf\n")));
  EXPECT_LE(Width(text), 100);
}

TEST(TopologyText, UsersTextCannotDriveTheTerminal) {
  const std::string text = Draw(R"(nodes {
    name: "a\033[2Jb" cpu_model: "\033" problems: "one\nforged" nics { name: "\033" }
    cards { model: "\033" holder: "\033" unusable: "\033" health: "\033" }
    cards { index: 1 processes { user: "\033" command: "\033" } }
  })");
  EXPECT_THAT(text,
              AllOf(StartsWith("a\\x1b[2Jb\n"), HasSubstr("one\\nforged"), Not(HasSubstr("\033"))));
}

TEST(TopologyPage, KeepsTextThatIsNotUtf8) {
  v1::ClusterTopology cluster = Cluster(1);
  cluster.mutable_nodes(0)->set_cpu_model("caf\xe9");
  EXPECT_THAT(TopologyPage(cluster), HasSubstr(R"("cpu_model":"caf\\xe9")"));
}

TEST(PageWithData, DataCannotEndItsElement) {
  EXPECT_EQ(PageWithData("a<!--data-->b", R"(["</script><!--data-->"])"),
            R"(a<script id="data" type="application/json">)"
            R"(["\u003c/script>\u003c!--data-->"]</script>b)");
}

TEST(FoldHostNames, WritesWhatParseHostListReads) {
  for (const std::string list : {"a", "gpu[08-10,12],login", "n[9-11,011]", "r1-n[1-2].x,r2-n1.x",
                                 "[1-3]", "n[4294967294-4294967295],n4294967296"}) {
    EXPECT_EQ(FoldHostNames(test::Must(ParseHostList(list))), list);
  }
}

}  // namespace
}  // namespace coord
