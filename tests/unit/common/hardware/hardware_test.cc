// All text here is made up, in the vendors' formats. Real output is read in
// tests/unit/agent/discovery/saved_output_test.cc.
#include "absl/strings/str_replace.h"
#include "common/hardware/hccn.h"
#include "common/hardware/identity.h"
#include "common/hardware/link_matrix.h"
#include "common/hardware/lscpu.h"
#include "common/hardware/merge.h"
#include "common/hardware/npu_smi.h"
#include "tests/unit/common/hardware/facts.h"
#include "tests/unit/support/support.h"

namespace coord::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::StartsWith;

absl::StatusOr<v1::Topology> NpuSmi(const std::string& text) {
  ASSIGN_OR_RETURN(std::vector<NpuSmiOutput> outputs, ParseNpuSmi("f", text));
  return CombineNpuSmi(outputs);
}

const std::string kA3Info = R"(+-------------------------------------------+
| npu-smi 25.1   Version: 25.1              |
+-------------+--------------+--------------+
| NPU  Name   | Health       | Power(W)     |
| Chip Phy-ID | Bus-Id       | HBM-Usage(MB)|
+=============+==============+==============+
| 2 Ascend910 | OK           | 100.0        |
| 0    4      | 0000:1A:00.0 | 10 / 65536   |
+-------------------------------------------+
| 2 Ascend910 | Alarm        | -            |
| 1    5      | 0000:1B:00.0 | 20000/ 65536 |
+=============+==============+==============+
| NPU  Chip   | Process id   | Process name | Process memory(MB) |
+=============+==============+==============+
| 2    1      | 77           | python       | 19000              |
+=============+==============+==============+
)";

TEST(NpuSmi, ReadsATicketWithSeveralOutputs) {
  const v1::Topology host = Must(NpuSmi(R"(Hi, NPU2 is slow. We run with:
docker run --device /dev/davinci9 image
root@a3:~# npu-smi info -t topo
          Phy-ID4  Phy-ID5
Phy-ID4   X        SIO
Phy-ID5   SIO      X
root@a3:~# npu-smi info
)" + kA3Info + R"(root@a3:~# npu-smi info -l
  Total Count : 1

  NPU ID      : 2
  Chip Count  : 2
root@a3:~# npu-smi info -t spod-info -i 2 -c 0
  SDID           : 13107204
  Super Pod Size : 384
  Super Pod ID   : 9
  Server Index   : 3
  SDID           : 13172741
  Super Pod Size : 384
  Super Pod ID   : 9
  Server Index   : 3
root@a3:~# npu-smi info -m
  NPU ID  Chip ID  Chip Logic ID  Chip Phy-ID  Chip Name
  2       0        0              4            Ascend910
  2       1        1              5            Ascend910
  2       2        -              -            Mcu
root@a3:~# ls -l /dev/davinci*
crw-rw---- 1 root root 236, 4 Jan  1 00:00 /dev/davinci4
crw-rw---- 1 root root 236, 5 Jan  1 00:00 /dev/davinci5
)"));
  EXPECT_EQ(EACH_CARD(host, card.index()), "4 5");
  EXPECT_EQ(EACH_CARD(host, card.ascend().logical_id()), "0 1");
  EXPECT_EQ(EACH_CARD(host, card.ascend().super_device_id()), "13107204 13172741");
  EXPECT_EQ(EACH_CARD(host, card.ascend().super_pod_id()), "9 9");
  EXPECT_EQ(EACH_CARD(host, card.processes_size()), "0 1");
  EXPECT_EQ(EACH_CARD(host, card.health()), "OK Alarm");
  EXPECT_EQ(Between(host, 4, 5), "SIO");
  EXPECT_EQ(Problems(host), "");
}

TEST(NpuSmi, NoticesACutAtAnyByteOfInfo) {
  for (size_t size = 0; size < kA3Info.rfind("\n+") + 1; ++size) {
    const absl::StatusOr<v1::Topology> host = NpuSmi(kA3Info.substr(0, size));
    EXPECT_THAT(host.ok() ? Problems(*host) : Failure(host), StartsWith("f: line ")) << size;
  }
}

TEST(NpuSmi, RefusesRowsWithoutTheirHeader) {
  EXPECT_THAT(Failure(NpuSmi(kA3Info + "$\n| 0 6 | 0000:1C:00.0 | 1 / 2 |\n")),
              StartsWith("f: line 18: this chip is cut off"));
  EXPECT_THAT(Failure(NpuSmi(kA3Info + "Phy-ID5 SIO X\n")), StartsWith("f: line 17: no header"));
}

TEST(NpuSmi, RefusesOutputsOfDifferentHosts) {
  const auto with = [](const std::string& other) { return Failure(NpuSmi(kA3Info + other)); };
  EXPECT_THAT(with(absl::StrReplaceAll(kA3Info, {{"1B", "1C"}})),
              StartsWith("f: line 18 contradicts f: line 2: NPU 2 chip 1: its bus id is both"));
  EXPECT_THAT(with("Phy-ID4 CPU Affinity\nPhy-ID4 X 0-3\n"), HasSubstr("it lacks NPU 2 chip 1"));
  EXPECT_THAT(with("Total Count : 1\nNPU ID : 3\nChip Count : 2\n"),
              HasSubstr("only it has NPU 3"));
  EXPECT_THAT(with("davinci4 davinci5 davinci6\n"), HasSubstr("3 device files for 2 chips"));
  const std::string topo = "NPU0 CPU Affinity\nNPU0 X ";
  EXPECT_THAT(Failure(NpuSmi(topo + "0-3\n" + topo + "4-7\n")), HasSubstr("both 0-3 and 4-7"));
}

TEST(NpuSmi, LinksEveryChipOfTwoBoardsAndTakesPhysicalIdsFromDeviceFiles) {
  const v1::Topology host = Must(NpuSmi(R"(
    NPU ID  Chip ID  Chip Logic ID  Chip Name
    256     0        0              Ascend 310P3
    256     1        1              Ascend 310P3
    512     0        2              Ascend 310P3
    512     1        3              Ascend 310P3
            NPU256  NPU512  CPU Affinity
    NPU256  X       PHB     0-7
    NPU512  PHB     X       8-15
    davinci10 davinci11 davinci2 davinci3 davinci_manager)"));
  EXPECT_EQ(EACH_CARD(host, card.index()), "2 3 10 11");
  EXPECT_EQ(EACH_CARD(host, card.cpus()), "0-7 0-7 8-15 8-15");
  EXPECT_EQ(LinkCounts(host), "PHB=4");
  EXPECT_EQ(Between(host, 2, 3), "UNKNOWN");
}

TEST(NpuSmi, ReadsThe950sColumns) {
  const v1::Topology host = Must(NpuSmi(R"(
    | NPU ID | Name        | Health       | Power(W)               |
    |        |             | Bus-Id       | HBM-Usage(MB)          |
    +========+=============+==============+========================+
    | 3      | Ascend950PR | OK           | 200.0                  |
    |        |             | 0000:21:00.0 | 0 / 0   5000 / 131072  |
    +========+=============+==============+========================+
    | NPU ID | Process id  | Process name | Process memory(MB)     |
    | 3      | 42          | python       | 300                    |
    +========+=============+==============+========================+)"));
  ASSERT_EQ(EACH_CARD(host, absl::StrCat(card.index(), card.model(), Bus(card))), "3Ascend950PR21");
  EXPECT_EQ(host.cards(0).memory_bytes(), uint64_t{128} << 30);
  EXPECT_EQ(EACH_CARD(host, card.processes_size()), "1");
}

TEST(NpuSmi, TellsTheFamilyFromTheName) {
  for (const auto& [name, family] : {std::pair{"910B", v1::ASCEND_FAMILY_910A},
                                     {"910ProB", v1::ASCEND_FAMILY_910A},
                                     {"Ascend 910B2C", v1::ASCEND_FAMILY_910B},
                                     {"910C1", v1::ASCEND_FAMILY_A3},
                                     {"310P3", v1::ASCEND_FAMILY_310P},
                                     {"Ascend910", v1::ASCEND_FAMILY_UNKNOWN}}) {
    v1::Card card;
    SetAscendModel(name, card);
    EXPECT_EQ(card.ascend().family(), family) << name;
  }
}

TEST(NvidiaSmi, ReadsOldNicColumnsAndUnknownAffinity) {
  const v1::Topology host = Must(ParseNvidiaSmiTopo(
      "\t\x1b[4mGPU0\tGPU1\tmlx5_0\tmlx5_bond_1\tCPU Affinity\tNUMA Affinity\x1b[0m\n"
      "GPU0\t X \tNV4\tSYS\tPXB\t0,2,4\tN/A\n"
      "GPU1\tNV4\t X \tPIX\tSYS\tN/A\tN/A\n"
      "mlx5_0\tSYS\tPIX\t X \tSYS\t\t\n"
      "mlx5_bond_1\tPXB\tSYS\tSYS\t X \t\t\n"));
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.cpus(), Numa(card))), "0,2,4? ?");
  EXPECT_EQ(EACH_CARD(host, card.nearest_nic()), "mlx5_bond_1 mlx5_0");
  EXPECT_EQ(LinkCounts(host), "NVLINK4=1");
}

TEST(NvidiaSmi, ReadsOneCardWithBlankCells) {
  const v1::Topology host = Must(ParseNvidiaSmiTopo(
      "\tGPU0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\nGPU0\t X \t\t\t\tN/A\n"));
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.cpus(), Numa(card))), "?");
}

TEST(NvidiaSmi, NamesTheLineOfAFault) {
  const std::string top = "GPU0 GPU1 CPU Affinity\nGPU0 X NV12 0-3\n";
  const auto failure = [&](const std::string& rest) {
    return Failure(ParseNvidiaSmiTopo(top + rest));
  };
  EXPECT_THAT(failure(""), StartsWith("line 2: the matrix is cut short"));
  EXPECT_THAT(failure("GPU1 NV12 X"), StartsWith("line 3: the row of GPU1 is cut short"));
  EXPECT_THAT(failure("GPU1 NV1 X 4-7"), StartsWith("line 3: GPU1 to GPU0 is 'NV1', but"));
  EXPECT_THAT(failure("GPU1 NV12 X 4-"), StartsWith("line 3: '4-' is not"));
  const std::string end = "GPU1 NV12 X 4-7\n";
  EXPECT_THAT(failure(end + top + end), StartsWith("line 4: a second matrix"));
  EXPECT_EQ(failure(end + "$ nvidia-smi topo -p2p r\nGPU0 GPU1\nGPU0 X OK\nGPU1 OK X\n"), "OK");
  EXPECT_THAT(Failure(ParseNvidiaSmiTopo(std::string("G\0P\0U\0", 6))), HasSubstr("UTF-16"));
}

TEST(Lscpu, ReadsChineseAndNodesWithoutCpus) {
  const v1::Topology host =
      Must(ParseLscpu("架构：  aarch64\n在线 CPU 列表： 0-7\nNUMA 节点： 2\nNUMA 节点0 CPU： "
                      "0-7\nNUMA 节点4 CPU：\n"));
  EXPECT_EQ(host.ShortDebugString(),
            R"(numa { cpus: "0-7" } numa { id: 4 } allowed_cpus: "0-7" architecture: "aarch64")");
}

TEST(Lscpu, NoticesACutAtAnyByte) {
  const std::string text =
      "Architecture: x86_64\nOn-line CPU(s) list: 0-31\nNUMA node(s): 2\n"
      "NUMA node0 CPU(s): 0-7,16-23\nNUMA node1 CPU(s): 8-15,24-31";
  EXPECT_EQ(Failure(ParseLscpu(text)), "OK");
  for (size_t size = 0; size < text.size(); ++size) {
    EXPECT_THAT(Failure(ParseLscpu(text.substr(0, size))), StartsWith("line ")) << size;
  }
}

TEST(Hccn, ReadsAddressesHoweverTheyAreTyped) {
  const auto has_address = [](const char* text) {
    return testing::Field(&DevicePort::address, text);
  };
  EXPECT_THAT(
      Must(ParseHccnPorts("\uFEFF$ cat /etc/hccn.conf\r\nAddress_10 = '10.0.0.1' # spare\r\n"
                          "#address_1=10.0.0.9\r\naddress_2=\r\nIPv6_address_3=fd00::3\r\n"
                          "IPv6_address_10=fd00::a\r\n")),
      ElementsAre(Pair(3, has_address("fd00::3")), Pair(10, has_address("10.0.0.1"))));
  EXPECT_THAT(Must(ParseHccnPorts("")), IsEmpty());
}

TEST(Hccn, NamesTheLineOfAFault) {
  EXPECT_EQ(Failure(ParseHccnPorts("\naddress_0=10.0.")), "line 2: '10.0.' is not an IP address");
  EXPECT_THAT(Failure(ParseHccnPorts("address_0=10.0.0.1\naddress_0=10.0.0.2")),
              StartsWith("line 2: address_0 is both"));
  EXPECT_THAT(Failure(ParseHccnPorts("Permission denied")),
              StartsWith("line 1: expected hccn.conf"));
}

MergedHost Merge(const std::string& bus, const std::string& driver) {
  return MergePictures({.bus = {"bus", Proto<v1::Topology>(bus)},
                        .drivers = {{"driver", Proto<v1::Topology>(driver)}}});
}

const std::string kFourNodes = R"(numa { id: 0 cpus: "0-3" } numa { id: 1 cpus: "4-7" }
    numa { id: 2 cpus: "8-11" } numa { id: 3 cpus: "12-15" } numa { id: 4 })";

TEST(Merge, SpreadsCardsOverTheNodesThatTheyMayBeOn) {
  const std::string four = "cards {} cards { index: 1 } cards { index: 2 } cards { index: 3 }";
  EXPECT_EQ(EACH_CARD(Merge(kFourNodes, four).topology, Numa(card)), "~0 ~1 ~2 ~3");
  EXPECT_EQ(EACH_CARD(Merge(kFourNodes + "allowed_cpus: '6-9'", four).topology, Numa(card)),
            "~1 ~1 ~2 ~2");
  EXPECT_EQ(EACH_CARD(Merge("numa { cpus: '0-3' }", four).topology, Numa(card)), "0 0 0 0");
  const MergedHost host = Merge(kFourNodes, R"(cards { index: 2 cpus: "4-5" }
      cards { index: 1 cpus: "8-15" } cards { index: 0 cpus: "8-15" })");
  EXPECT_EQ(EACH_CARD(host.topology, absl::StrCat(Numa(card), ":", card.cpus())),
            "~2:8-11 ~3:12-15 1:4-5");
}

TEST(Merge, DerivesPcieLinksAndTheNearestRdmaNic) {
  const MergedHost host = Merge(kFourNodes + R"(
      cards { index: 0 numa: 0 pci_path: ["h0", "root", "up", "down0"] }
      cards { index: 1 numa: 0 pci_path: ["h0", "root", "up", "down1"] }
      cards { index: 2 numa: 0 pci_path: ["h0", "root", "up", "down2", "up2", "down3"] }
      cards { index: 3 numa: 0 pci_path: ["h0", "root2"] }
      cards { index: 4 numa: 0 pci_path: ["h1", "root3"] }
      cards { index: 5 numa: 1 pci_path: ["h2", "root4"] }
      cards { index: 6 pci_path: ["h3", "root5"] }
      nics { name: "a" rdma_device: "a" numa: 0 pci_path: ["h0", "root", "up", "down4"] }
      nics { name: "b" rdma_device: "b" numa: 0 pci_path: ["h0", "root", "up", "down5"] }
      nics { name: "c" rdma_device: "c" numa: 1 pci_path: ["h4", "root6"] }
      nics { name: "eth" numa: 1 pci_path: ["h2", "root7"] })",
                                "");
  std::vector<std::string> links;
  for (int b = 1; b <= 6; ++b) links.push_back(Between(host.topology, 0, b));
  EXPECT_THAT(links, ElementsAre("PIX", "PXB", "PHB", "NODE", "SYS", "UNKNOWN"));
  EXPECT_EQ(EACH_CARD(host.topology, card.nearest_nic()), "a b a b a c ");
}

TEST(Merge, KeepsIndexesDistinctAcrossVendors) {
  const MergedHost host =
      Merge("cards { vendor: VENDOR_AMD bus_id: '0000:01:00.0' }",
            "cards { vendor: VENDOR_NVIDIA } cards { vendor: VENDOR_NVIDIA index: 1 }");
  EXPECT_EQ(EACH_CARD(host.topology, absl::StrCat(card.index(), VendorName(card.vendor()))),
            "0NVIDIA 1NVIDIA 2AMD");
}

TEST(Merge, ReportsContradictions) {
  EXPECT_THAT(
      Merge(kFourNodes, "cards { cpus: '96-119' }").contradictions,
      ElementsAre("driver contradicts bus: card 0 is near CPUs 96-119, but the host has 0-15"));
  EXPECT_THAT(Merge("cards { bus_id: 'a' }", "cards { bus_id: 'b' }").contradictions,
              ElementsAre("driver contradicts bus: only it has a card at b"));
}

}  // namespace
}  // namespace coord::test
