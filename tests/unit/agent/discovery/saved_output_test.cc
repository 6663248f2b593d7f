// The expected values are those of each sample folder's SOURCES.md.
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "agent/discovery/discovery.h"
#include "common/hardware/hccn.h"
#include "common/os/file.h"
#include "common/text/index_list.h"
#include "tests/unit/common/hardware/facts.h"
#include "tests/unit/support/support.h"

namespace coord::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// Gives each file to the flag that its folder suggests.
absl::StatusOr<v1::Topology> ReadAs(const std::vector<std::pair<std::string, std::string>>& files) {
  SavedOutput saved{.worker = COORD_BINARY_DIR "/bin/coord-discover"};
  for (const auto& [sample, path] : files) {
    if (absl::StrContains(sample, "hwloc/")) saved.hwloc = path;
    if (absl::StrContains(sample, "npu-smi/")) saved.npu_smi.push_back(path);
    if (absl::StrContains(sample, "lscpu/")) saved.lscpu = path;
    if (absl::StrContains(sample, "nvidia/")) saved.nvidia_smi = path;
    if (absl::StrContains(sample, "hccn/")) saved.hccn_conf = path;
  }
  return ReadSavedTopology(saved);
}

absl::StatusOr<v1::Topology> Read(const std::vector<std::string>& samples) {
  std::vector<std::pair<std::string, std::string>> files;
  files.reserve(samples.size());
  for (const std::string& sample : samples) files.emplace_back(sample, SamplePath(sample));
  return ReadAs(files);
}

std::string NpuSmiSample(const std::string& name) { return "ascend/npu-smi/" + name + ".txt"; }
v1::Topology NpuSmi(const std::string& name) { return Must(Read({NpuSmiSample(name)})); }
v1::Topology Hwloc(const std::string& name) { return Must(Read({"hwloc/" + name + ".xml"})); }
v1::Topology Nvidia(const std::string& name) {
  return Must(Read({"nvidia/topo-" + name + ".txt"}));
}

std::string Times(int count, const std::string& word) {
  return absl::StrJoin(std::vector(count, word), " ");
}

// "packages/nodes/cores/CPUs".
std::string Size(const v1::Topology& host) {
  return absl::StrCat(host.packages_size(), "/", host.numa_size(), "/", host.cores_size(), "/",
                      Must(ParseIndexList(host.allowed_cpus())).size());
}

std::string Rdma(const v1::Topology& host) {
  std::vector<std::string> names;
  for (const v1::Nic& nic : host.nics()) {
    if (!nic.rdma_device().empty()) names.push_back(nic.rdma_device());
  }
  std::ranges::sort(names);
  return absl::StrJoin(names, " ");
}

class Samples : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_SAMPLES(); }

  // Reads `text` in the place of a sample.
  absl::StatusOr<v1::Topology> ReadText(const std::string& sample, const std::string& text) const {
    RETURN_IF_ERROR(WriteAll(Must(OpenFile(path_, O_WRONLY | O_CREAT | O_TRUNC)).get(), text));
    return ReadAs({{sample, path_}});
  }

  static std::vector<std::string> Under(const std::vector<std::string>& prefixes) {
    std::vector<std::string> samples;
    for (const std::string& prefix : prefixes) {
      const std::string folder = prefix.substr(0, prefix.rfind('/') + 1);
      for (const std::string& name : Must(ListDirectory(SamplePath(folder)))) {
        if (absl::StartsWith(folder + name, prefix) && name != "SOURCES.md") {
          samples.push_back(folder + name);
        }
      }
    }
    return samples;
  }

  const TempDir folder_;
  const std::string path_ = folder_.path() + "/saved";
};

TEST_F(Samples, NpuSmiInfoOf910A) {
  v1::Topology host = NpuSmi("info_910a_8p_v22");
  ASSERT_EQ(EACH_CARD(host, card.ascend().physical_id()), "0 1 2 3 4 5 6 7");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.model(), card.health(), card.memory_bytes() >> 20)),
            Times(8, "910AOK32768"));
  EXPECT_EQ(host.cards(0).bus_id(), "0000:61:00.0");
  EXPECT_EQ(host.cards(7).bus_id(), "0000:3d:00.0");
  EXPECT_EQ(host.cards(0).driver_version(), "22.0.3.1");
  EXPECT_EQ(Problems(host), "");

  host = NpuSmi("info_910a_8p_warning");
  EXPECT_EQ(EACH_CARD(host, card.health()), "OK OK OK Warning OK OK OK Warning");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.model(), card.processes_size())), Times(8, "xxx4"));
}

TEST_F(Samples, NpuSmiInfoOf910B) {
  v1::Topology host = NpuSmi("info_910b4_8p");
  ASSERT_EQ(EACH_CARD(host, Bus(card)), "c1 01 c2 02 81 41 82 42");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.model(), card.health())), Times(8, "910B4OK"));
  EXPECT_EQ(host.cards(0).ascend().family(), v1::ASCEND_FAMILY_910B);
  EXPECT_EQ(host.cards(0).memory_used_bytes() >> 20, 22283);
  EXPECT_EQ(host.cards(0).memory_bytes() >> 20, 32768);
  ASSERT_EQ(EACH_CARD(host, card.processes_size()), "1 1 0 0 0 0 1 1");
  EXPECT_EQ(host.cards(0).processes(0).command(), "");
  EXPECT_EQ(Problems(host), "");

  host = NpuSmi("info_910b4_id_gaps");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.index(), "@", Bus(card))), "0@c1 1@01 3@02 4@81");
  ASSERT_EQ(EACH_CARD(host, card.processes_size()), "1 0 0 0");
  EXPECT_EQ(host.cards(0).processes(0).pid(), 5063);
}

TEST_F(Samples, NpuSmiInfoOfA3) {
  v1::Topology host = NpuSmi("info_a3_16chips");
  ASSERT_EQ(EACH_CARD(host, card.index()), "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15");
  EXPECT_EQ(host.cards(15).ascend().ShortDebugString(),
            "family: ASCEND_FAMILY_A3 card_id: 7 chip_id: 1 physical_id: 15");
  EXPECT_EQ(host.cards(15).bus_id(), "0000:83:00.0");
  EXPECT_EQ(EACH_CARD(host, card.memory_bytes() >> 20), Times(16, "65536"));
  EXPECT_EQ(EACH_CARD(host, card.processes_size()), Times(8, "0") + " " + Times(8, "1"));

  host = NpuSmi("info_a3_v26_excerpt");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.driver_version(), "@", Bus(card), ":",
                                         card.memory_used_bytes() >> 20)),
            "26.0.rc2@9d:3419 26.0.rc2@9f:2874");
  EXPECT_THAT(Problems(host), HasSubstr("excerpt.txt: line 11: the table has no closing border"));
}

TEST_F(Samples, NpuSmiInfoOfInferenceChips) {
  v1::Topology host = NpuSmi("info_310p3_duo_8chips");
  EXPECT_EQ(EACH_CARD(host, card.ascend().card_id()), "1536 1536 1792 1792 2048 2048 2304 2304");
  EXPECT_EQ(EACH_CARD(host, card.ascend().logical_id()), "0 1 2 3 4 5 6 7");
  EXPECT_EQ(EACH_CARD(host, Bus(card)), "06 06 07 07 08 08 09 09");
  EXPECT_EQ(EACH_CARD(host, card.processes_size()), Times(8, "0"));

  host = NpuSmi("info_310_4chips_v21");
  ASSERT_EQ(EACH_CARD(host, absl::StrCat(card.ascend().card_id(), ".", card.ascend().chip_id(), "=",
                                         card.ascend().logical_id())),
            "6.0=3 6.1=4 6.2=5 6.3=6");
  EXPECT_EQ(host.cards(0).driver_version(), "21.0.4.B030");

  host = NpuSmi("info_310b4_alarm");
  EXPECT_EQ(
      EACH_CARD(host, absl::StrCat(card.model(), card.health(), Bus(card),
                                   card.memory_used_bytes() >> 20, "/", card.memory_bytes() >> 20)),
      "310B4Alarm?3628/15609");
}

TEST_F(Samples, NpuSmiTopo) {
  v1::Topology host = NpuSmi("topo_910b_8p");
  EXPECT_EQ(LinkCounts(host), "HCCS=28");
  EXPECT_EQ(EACH_CARD(host, card.cpus()), "144-167 0-23 144-167 0-23 96-119 48-71 96-119 48-71");

  host = NpuSmi("topo_910b_box16");
  EXPECT_EQ(LinkCounts(host), "HCCS=56 PHB=24 PIX=8 SYS=32");
  EXPECT_EQ(Between(host, 3, 11), "PIX");
  EXPECT_EQ(EACH_CARD(host, card.cpus()),
            Times(2, Times(4, "0-51,104-155") + " " + Times(4, "52-103,156-207")));

  host = NpuSmi("topo_a3_8chips");
  EXPECT_EQ(LinkCounts(host), "HCCS_SW=24 SIO=4");
  EXPECT_EQ(Between(host, 6, 7), "SIO");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.ascend().physical_id(), card.cpus())),
            "0 1 2 3 4 5 6 7");

  host = NpuSmi("topo_310p3_8cards");
  EXPECT_EQ(LinkCounts(host), "PHB=4 SYS=24");
  EXPECT_EQ(Between(host, 1, 5), "PHB");
}

TEST_F(Samples, NpuSmiMapsAndDeviceFiles) {
  v1::Topology host = NpuSmi("map_910a_8p");
  EXPECT_EQ(EACH_CARD(host, card.ascend().logical_id()), "0 1 2 3 4 5 6 7");
  EXPECT_EQ(EACH_CARD(host, card.model()), Times(8, "Ascend 910A"));
  EXPECT_EQ(EACH_CARD(NpuSmi("map_310_4chips"), absl::StrCat(card.ascend().card_id(), card.model(),
                                                             card.ascend().logical_id())),
            "6MiniD0 6MiniD1 6MiniD2 6MiniD3");
  EXPECT_EQ(EACH_CARD(NpuSmi("map_a3_excerpt"),
                      absl::StrCat(card.ascend().logical_id(), "=", card.ascend().physical_id())),
            "0=0 1=1 2=2 3=3");
  EXPECT_EQ(EACH_CARD(NpuSmi("dev_listing_a3"), card.index()),
            "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15");
}

TEST_F(Samples, NpuSmiBoards) {
  v1::Topology host = NpuSmi("board_card_910a");
  ASSERT_EQ(EACH_CARD(host, absl::StrCat(Bus(card), "/", card.driver_version(), card.serial())),
            "61/23.0.5");
  EXPECT_EQ(host.cards(0).ascend().family(), v1::ASCEND_FAMILY_910A);
  EXPECT_THAT(Problems(host), HasSubstr("single cards"));
  EXPECT_EQ(EACH_CARD(NpuSmi("board_chip_910a"), absl::StrCat(card.model(), "/", card.uuid())),
            "910A/00000001-00000002-00000003-00000004-00000005");
  EXPECT_EQ(EACH_CARD(NpuSmi("board_card_a3"),
                      absl::StrCat(v1::AscendFamily_Name(card.ascend().family()), card.serial())),
            Times(2, "ASCEND_FAMILY_A3"));
}

TEST_F(Samples, NpuSmiOutputThatIsRefused) {
  const auto failure = [](const std::string& name) { return Failure(Read({NpuSmiSample(name)})); };
  EXPECT_THAT(failure("list_16cards_excerpt"),
              HasSubstr("txt: line 1: the list is cut short: it counts 16 cards but lists 3"));
  EXPECT_THAT(failure("board_error_invalid_card"),
              HasSubstr("line 1: npu-smi failed: 'Invalid card id.'"));
  EXPECT_THAT(failure("health_ok"), HasSubstr("line 1: `npu-smi info -t health` says nothing"));
  EXPECT_THAT(failure("health_alarm"), HasSubstr("line 1: `npu-smi info -t health` says nothing"));
}

TEST_F(Samples, Hccn) {
  v1::Topology host = Must(Read({"ascend/hccn/hccn_8p.conf"}));
  ASSERT_EQ(host.cards_size(), 8);
  EXPECT_EQ(host.cards(0).ascend().ShortDebugString(),
            R"(physical_id: 0 device_ip: "127.0.0.45" netmask: "255.255.0.0" tls_enabled: false)");
  EXPECT_EQ(host.cards(7).ascend().device_ip(), "127.0.0.223");

  host = Must(Read({NpuSmiSample("info_a3_16chips"), "ascend/hccn/hccn_16p.conf"}));
  EXPECT_EQ(host.cards(1).ascend().device_ip(), "127.0.0.114");
  EXPECT_EQ(host.cards(10).ascend().device_ip(), "127.0.0.82");
  EXPECT_EQ(host.cards(15).ascend().device_ip(), "127.0.0.94");
  EXPECT_EQ(Problems(host), "");

  const auto tool = [](const std::string& name) {
    return ParseHccnToolPort(Must(ReadFile(SamplePath("ascend/hccn/hccn_tool_" + name + ".txt"))));
  };
  EXPECT_EQ(Must(tool("ip")).address, "192.161.200.10");
  EXPECT_EQ(Must(tool("ip")).netmask, "255.255.255.0");
  EXPECT_THAT(Failure(tool("net_health_failed")), HasSubstr("Socket failed"));
}

TEST_F(Samples, LscpuPlacesCards) {
  const std::string kunpeng = "ascend/lscpu/kunpeng920_192c.txt";
  v1::Topology host =
      Must(Read({NpuSmiSample("topo_910b_8p"), NpuSmiSample("info_910b4_8p"), kunpeng}));
  ASSERT_EQ(Size(host), "0/8/192/192");
  EXPECT_EQ(host.numa(7).cpus(), "168-191");
  EXPECT_EQ(host.cpu_model(), "Kunpeng-920");
  EXPECT_EQ(EACH_CARD(host, Numa(card)), "6 0 6 0 4 2 4 2");
  EXPECT_EQ(LinkCounts(host), "HCCS=28");
  EXPECT_EQ(EACH_CARD(Must(Read({NpuSmiSample("info_910b4_id_gaps"), kunpeng})), Numa(card)),
            "~0 ~2 ~4 ~6");

  host = Must(Read({NpuSmiSample("topo_a3_8chips"), "ascend/lscpu/a3_host_320c.txt"}));
  ASSERT_EQ(Size(host), "0/8/320/320");
  EXPECT_EQ(host.cards(7).cpus(), "280-319");
  EXPECT_EQ(host.cpu_model(), "");
}

TEST_F(Samples, NvidiaSmi) {
  v1::Topology host = Nvidia("8xV100-cube-mesh");
  EXPECT_EQ(LinkCounts(host), "NVLINK1=8 NVLINK2=8 SYS=12");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(Numa(card), ":", card.cpus(), ":", card.nearest_nic())),
            Times(4, "0:0-19,40-59:mlx5_2") + " " + Times(4, "1:20-39,60-79:mlx5_2"));

  host = Nvidia("8xH100-nvswitch");
  EXPECT_EQ(LinkCounts(host), "NVLINK18/switched=28");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(Numa(card), ":", card.cpus())),
            Times(4, "0:0-51") + " " + Times(4, "1:52-103"));

  host = Nvidia("4gpu-4nic-pcie");
  EXPECT_EQ(LinkCounts(host), "NODE=2 SYS=4");
  EXPECT_EQ(EACH_CARD(host, card.nearest_nic()), "mlx5_0 mlx5_1 mlx5_2 mlx5_3");

  host = Nvidia("4gpu-pix-pxb");
  EXPECT_EQ(LinkCounts(host), "PIX=1 PXB=1 SYS=4");
  EXPECT_EQ(Between(host, 0, 1), "PXB");

  host = Nvidia("2gpu-2017-soc");
  EXPECT_EQ(LinkCounts(host), "SYS=1");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.cpus(), Numa(card))), "0-5? 6-11?");
}

TEST_F(Samples, HwlocWithNvlink) {
  v1::Topology host = Hwloc("dgx2-16xV100-nvswitch");
  EXPECT_EQ(Size(host), "2/2/4/4");
  EXPECT_EQ(EACH_CARD(host, Bus(card)), "34 36 39 3b 57 59 5c 5e b7 b9 bc be e0 e2 e5 e7");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(Numa(card), ":", card.cpus())),
            Times(8, "0:0-1") + " " + Times(8, "1:24-25"));
  EXPECT_EQ(LinkCounts(host), "NVLINK/switched=120");
  EXPECT_EQ(FindLink(host, 0, 1).megabytes_per_second(), 150000);
  EXPECT_EQ(FindLink(host, 0, 8).megabytes_per_second(), 150000);

  host = Hwloc("power8-4xP100-nvlink");
  EXPECT_EQ(Size(host), "2/2/8/16");
  ASSERT_EQ(EACH_CARD(host, absl::StrCat(card.bus_id().substr(0, 7), "@", Numa(card))),
            "0002:01@0 0003:01@0 000a:01@1 000b:01@1");
  EXPECT_EQ(host.cards(3).cpus(), "80-81,88-89,96-97,104-105");
  EXPECT_EQ(LinkCounts(host), "NVLINK=2 SYS=4");
  EXPECT_EQ(FindLink(host, 2, 3).megabytes_per_second(), 40000);
}

TEST_F(Samples, HwlocWithoutALinkMatrix) {
  v1::Topology host = Hwloc("aws-g4dn-8xT4");
  EXPECT_EQ(Size(host), "2/2/48/96");
  EXPECT_EQ(EACH_CARD(host, Bus(card)), "18 19 35 36 e7 e8 f4 f5");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(Numa(card), ":", card.cpus())),
            Times(4, "0:0-23,48-71") + " " + Times(4, "1:24-47,72-95"));
  EXPECT_EQ(LinkCounts(host), "NODE=8 PHB=4 SYS=16");
  EXPECT_EQ(Rdma(host), "rdmap197s0");

  host = Hwloc("lassen-power9-4xV100");
  EXPECT_EQ(Size(host), "2/2/40/160");
  EXPECT_EQ(
      EACH_CARD(host, absl::StrCat(card.bus_id().substr(0, 7), "@", Numa(card), ":", card.cpus())),
      "0004:04@0:8-87 0004:05@0:8-87 0035:03@8:96-175 0035:04@8:96-175");
  EXPECT_EQ(Rdma(host), "mlx5_0 mlx5_1 mlx5_2 mlx5_3");
  EXPECT_THAT(Problems(host), HasSubstr("whether they also have direct links is unknown"));
}

TEST_F(Samples, HwlocWithAmdCards) {
  v1::Topology host = Hwloc("tioga-8xMI250X");
  EXPECT_EQ(Size(host), "1/4/64/128");
  ASSERT_EQ(EACH_CARD(host, absl::StrCat(Bus(card), "@", Numa(card))),
            "c1@3 c6@3 c9@1 ce@1 d1@0 d6@0 d9@2 de@2");
  EXPECT_EQ(host.cards(5).cpus(), "8-15,72-79");
  EXPECT_EQ(host.cards(0).serial(), host.cards(1).serial());
  EXPECT_EQ(Between(host, 0, 1), "XGMI");

  host = Hwloc("arm64-2xAMD-v1");
  EXPECT_EQ(Size(host), "2/2/64/256");
  EXPECT_EQ(
      EACH_CARD(host, absl::StrCat(Bus(card), "@", Numa(card), ":", card.cpus(), card.uuid())),
      "02@0:0-127 82@1:128-255");
  EXPECT_EQ(Rdma(host), "mlx5_0 mlx5_1 mlx5_2 mlx5_3");
}

TEST_F(Samples, HwlocWithMissingCpus) {
  v1::Topology host = Hwloc("x86-offline-cpus");
  EXPECT_EQ(Size(host), "4/1/6/7");
  EXPECT_EQ(host.allowed_cpus(), "0-1,3-4,6,12,15");

  host = Hwloc("x86-cpuset-restricted");
  ASSERT_EQ(Size(host), "6/5/10/10");
  EXPECT_EQ(host.allowed_cpus(), "0-3,5-6,12-15");
  EXPECT_EQ(host.numa(0).id(), 1);
  EXPECT_EQ(host.numa(3).cpus() + host.numa(4).cpus(), "");

  EXPECT_THAT(Failure(Read({"hwloc/refused-v3-power8.xml"})),
              HasSubstr("power8.xml: line 3: this is XML version 3"));
}

TEST_F(Samples, FilesOfDifferentHostsAreRefused) {
  const std::vector<std::vector<std::string>> mismatches = {
      {NpuSmiSample("info_310_4chips_v21"), NpuSmiSample("map_310_4chips")},
      {NpuSmiSample("info_910b4_id_gaps"), NpuSmiSample("topo_910b_8p")},
      {NpuSmiSample("info_910a_8p_v22"), NpuSmiSample("info_910b4_8p")},
      {NpuSmiSample("topo_910b_box16"), "ascend/lscpu/kunpeng920_192c.txt"},
      {NpuSmiSample("info_910b4_8p"), "hwloc/aws-g4dn-8xT4.xml"},
      {"nvidia/topo-4gpu-pix-pxb.txt", "hwloc/aws-g4dn-8xT4.xml"},
      {"ascend/lscpu/a3_host_320c.txt", "hwloc/aws-g4dn-8xT4.xml"}};
  for (const std::vector<std::string>& files : mismatches) {
    EXPECT_THAT(Failure(Read(files)),
                AllOf(HasSubstr("contradicts"), HasSubstr(files[0]), HasSubstr(files[1])));
  }
}

TEST_F(Samples, AFileGivenToTheWrongFlagIsRefused) {
  const std::vector<std::string> kinds = {
      "hwloc/x86-offline-cpus.xml", NpuSmiSample("topo_910b_8p"), "nvidia/topo-4gpu-pix-pxb.txt",
      "ascend/lscpu/a3_host_320c.txt", "ascend/hccn/hccn_8p.conf"};
  for (const std::string& flag : kinds) {
    for (const std::string& file : kinds) {
      if (file == flag) continue;
      EXPECT_THAT(Failure(ReadAs({{flag, SamplePath(file)}})),
                  HasSubstr(file + ": line 1: expected"));
    }
  }
}

TEST_F(Samples, ReadTheSameWhenSavedAgain) {
  using Edit = std::function<std::string(const std::string&)>;
  const auto replace = [](const char* from, const char* to) -> Edit {
    return [=](const std::string& text) { return absl::StrReplaceAll(text, {{from, to}}); };
  };
  const std::vector<Edit> edits = {
      replace("\n", "\r\n"),
      replace("\t", "    "),
      replace("    ", "\t"),
      replace("\n", "\n\n"),
      replace(" \n", "\n"),
      replace("\n", " \x1b[0m\n\x1b[1;32m"),
      replace("  ", "\u00A0 "),
      [](const std::string& text) { return "\uFEFF" + text; },
      [](const std::string& text) { return std::string(absl::StripAsciiWhitespace(text)); },
      [](const std::string& text) {
        return "root@host:~# cat saved\n" + text + "\nroot@host:~# ";
      }};
  // Problems name lines, which move.
  const auto facts = [](absl::StatusOr<v1::Topology> host) {
    if (!host.ok()) return std::string("refused");
    for (std::string& problem : *host->mutable_problems()) problem.clear();
    return host->DebugString();
  };
  for (const std::string& sample :
       Under({"hwloc/", "nvidia/topo", "ascend/npu-smi/", "ascend/lscpu/", "ascend/hccn/hccn_8",
              "ascend/hccn/hccn_16"})) {
    const std::string text = Must(ReadFile(SamplePath(sample)));
    const std::string expected = facts(Read({sample}));
    for (size_t i = 0; i < edits.size(); ++i) {
      EXPECT_EQ(facts(ReadText(sample, edits[i](text))), expected) << sample << ", edit " << i;
    }
  }
}

// Left out: formats with no count and no end mark, where a cut between entries leaves no trace.
TEST_F(Samples, ACutThatLosesAnythingIsNoticed) {
  for (const std::string& sample :
       Under({"hwloc/x86-offline", "nvidia/topo", "ascend/lscpu/", "ascend/npu-smi/topo",
              "ascend/npu-smi/info_910b", "ascend/npu-smi/info_a3_16"})) {
    const std::string text = Must(ReadFile(SamplePath(sample)));
    const v1::Topology whole = Must(Read({sample}));
    for (size_t end = text.find('\n'); end != std::string::npos; end = text.find('\n', end + 1)) {
      const absl::StatusOr<v1::Topology> host = ReadText(sample, text.substr(0, end));
      if (host.ok() && host->DebugString() == whole.DebugString()) continue;
      EXPECT_THAT(host.ok() ? Problems(*host) : Failure(host), StartsWith(path_ + ": line "))
          << sample << " cut at byte " << end;
    }
  }
}

}  // namespace
}  // namespace coord::test
