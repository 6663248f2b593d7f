// The real worker, against the stand-ins in tests/fakes.
#include <pwd.h>
#include <sched.h>
#include <sys/wait.h>

#include <condition_variable>
#include <csignal>
#include <mutex>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "agent/discovery/discovery.h"
#include "agent/discovery/installed.h"
#include "common/health/problem.h"
#include "common/os/file.h"
#include "common/text/index_list.h"
#include "tests/unit/common/hardware/facts.h"
#include "tests/unit/support/support.h"

namespace coord::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using ::testing::HasSubstr;

const std::string kNvml = "LD_LIBRARY_PATH=" COORD_BINARY_DIR "/fakes/nvidia";
const std::string kDcmi = "LD_LIBRARY_PATH=" COORD_BINARY_DIR "/fakes/ascend";
const std::string kTools = "PATH=" COORD_BINARY_DIR "/fakes/ascend-tools";

// A letter for each card: usable, withheld or faulty.
std::string States(const v1::Topology& host) {
  return EACH_CARD(host, card.unusable().empty() ? "u" : card.withheld() ? "W" : "F");
}

bool Eventually(const std::function<bool()>& condition) {
  for (const auto deadline = Clock::now() + 30s; Clock::now() < deadline;) {
    if (condition()) return true;
    std::this_thread::sleep_for(5ms);
  }
  return false;
}

class Live : public testing::Test {
 protected:
  void SetUp() override {
    if (!discovery::InstalledVendors(discovery::WithDriverPaths({})).empty()) {
      GTEST_SKIP() << "a real driver is installed, and would be found beside the stand-ins";
    }
    options_.worker = COORD_BINARY_DIR "/bin/coord-discover";
    options_.hccn_conf = folder_.path() + "/hccn.conf";
    options_.kernel_log = folder_.path() + "/kern.log";
    options_.pci_devices = folder_.path();
    options_.environment = {"COORD_FAKE_CARDS=" + cards_file_};
    options_.library_interval = options_.tool_interval = options_.retry_pause = 20ms;
  }

  void Use(const std::string& variable) { options_.environment.push_back(variable); }
  void UseTwoCardBus() {
    Use("HWLOC_XMLFILE=" + SourcePath("tests/unit/agent/discovery/two_cards.xml"));
  }
  void SetCards(const std::string& settings) {
    ASSERT_EQ(Failure(WriteFileDurably(cards_file_, settings)), "OK");
  }
  v1::Topology Discover(const std::string& settings) {
    SetCards(settings);
    return DiscoverOnce(options_);
  }

  void Watch() {
    watcher_ = std::make_unique<DiscoveryWatcher>(options_, [this](v1::Topology host, auto since) {
      const std::lock_guard lock(mutex_);
      latest_ = std::move(host);
      sampled_since_ = since;
      ++reports_;
      reported_.notify_all();
    });
  }

  // The first picture that satisfies `wanted`.
  v1::Topology Await(const std::function<bool(const v1::Topology&)>& wanted) {
    std::unique_lock lock(mutex_);
    EXPECT_TRUE(reported_.wait_for(lock, 30s, [&] { return reports_ > 0 && wanted(latest_); }))
        << latest_.DebugString();
    return latest_;
  }
  v1::Topology AwaitStates(const std::string& states) {
    return Await([&](const v1::Topology& host) { return States(host) == states; });
  }

  // The live workers and tools of this test, known by their environment.
  std::vector<pid_t> Workers() const {
    std::vector<pid_t> pids;
    for (const std::string& name : Must(ListDirectory("/proc"))) {
      pid_t pid = 0;
      if (absl::SimpleAtoi(name, &pid) &&
          absl::StrContains(ReadFile("/proc/" + name + "/environ").value_or(""), cards_file_)) {
        pids.push_back(pid);
      }
    }
    return pids;
  }

  const TempDir folder_;
  const std::string cards_file_ = folder_.path() + "/cards";
  DiscoveryOptions options_;
  std::mutex mutex_;
  std::condition_variable reported_;
  v1::Topology latest_;
  Clock::time_point sampled_since_;
  int reports_ = 0;
  std::unique_ptr<DiscoveryWatcher> watcher_;
};

TEST_F(Live, SeesThisHostAndItsAffinityMask) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  const int cpu = sched_getcpu();
  cpu_set_t one{};
  CPU_SET(cpu, &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  const v1::Topology host = DiscoverOnce(options_);
  sched_setaffinity(0, sizeof before, &before);
  EXPECT_EQ(host.allowed_cpus(), absl::StrCat(cpu));
  EXPECT_GE(host.numa_size(), 1);
  EXPECT_GE(Must(ParseIndexList(absl::StrJoin(host.cores(), ","))).size(), CPU_COUNT(&before));
}

TEST_F(Live, StartsNoWorkerOnlyIfThereCanBeNoCards) {
  options_.worker = "/nonexistent";
  options_.only_if_cards = true;
  const v1::Topology host = DiscoverOnce(options_);
  EXPECT_EQ(Problems(host), "");
  EXPECT_NE(host.allowed_cpus(), "");
  EXPECT_NE(host.architecture(), "");
  Use(kNvml);
  EXPECT_THAT(Problems(DiscoverOnce(options_)), HasSubstr("cannot start /nonexistent"));
}

TEST_F(Live, DescribesNvidiaCards) {
  Use(kNvml);
  const v1::Topology host = Discover("host=3 mig=2");
  ASSERT_EQ(States(host), "u u F u u u u u");
  EXPECT_EQ(host.cards(7).uuid(), "GPU-00000007-0000-0000-0000-000000000003");
  EXPECT_EQ(host.cards(7).bus_id(), "0000:a7:00.0");
  EXPECT_EQ(host.cards(7).serial(), "3-7");
  EXPECT_EQ(host.cards(7).memory_bytes(), uint64_t{80} << 30);
  EXPECT_EQ(EACH_CARD(host, card.mig_enabled()), "0 0 1 0 0 0 0 0");
  EXPECT_EQ(Problems(host), "");
  EXPECT_EQ(LinkCounts(host), "NVLINK18/switched=28");
  EXPECT_EQ(LinkCounts(Discover("links=hidden-nvswitch")), "NVLINK18/switched=28");
  EXPECT_EQ(LinkCounts(Discover("links=pairs")), "NODE=8 NVLINK4=4 SYS=16");
  EXPECT_EQ(LinkCounts(Discover("links=pcie")), "NODE=8 PIX=4 SYS=16");
}

TEST_F(Live, ListsMoreProcessesThanItsFirstBufferHolds) {
  Use(kNvml);
  std::string settings = "cards=1 processes=0:1";
  for (int pid = 2; pid <= 200; ++pid) absl::StrAppend(&settings, ",0:", pid);
  EXPECT_EQ(EACH_CARD(Discover(settings), card.processes_size()), "200");
}

TEST_F(Live, JoinsTheDriversCardsWithTheBus) {
  UseTwoCardBus();
  EXPECT_EQ(States(DiscoverOnce(options_)), "W W");
  Use(kNvml);
  EXPECT_EQ(EACH_CARD(Discover("cards=2"),
                      absl::StrCat(Numa(card), ":", card.cpus(), card.nearest_nic())),
            "1:1ib0 0:0ib0");
  EXPECT_EQ(States(Discover("ids=1")), "u W");

  v1::Topology host = Discover("cards=2 lost=0");
  EXPECT_EQ(States(host), "F u");
  EXPECT_EQ(EACH_CARD(host, Bus(card)), "a0 a1");

  host = Discover("driver=unloaded");
  ASSERT_EQ(States(host), "F F");
  EXPECT_THAT(host.cards(0).unusable(), HasSubstr("the kernel module is not loaded"));
}

TEST_F(Live, HonoursCudaVisibleDevices) {
  Use(kNvml);
  Use("");
  const auto states = [&](const std::string& value, const std::string& settings = "") {
    options_.environment.back() = "CUDA_VISIBLE_DEVICES=" + value;
    return States(Discover("cards=4 " + settings));
  };
  EXPECT_EQ(states("3,1"), "W u W u");
  EXPECT_EQ(states("0, 2,-1,3"), "u W u W");
  EXPECT_EQ(states("GPU-00000002"), "W W u W");
  EXPECT_EQ(states("GPU-0"), "W W W W");
  EXPECT_EQ(states(""), "W W W W");
  EXPECT_EQ(states("0", "forbidden=0-1"), "W W u W");
  EXPECT_EQ(states("0,1", "lost=0,3"), "F u W W");
}

TEST_F(Live, ReadsAnIpv6DeviceAddress) {
  Use(kDcmi);
  EXPECT_EQ(EACH_CARD(Discover("cards=1 ip_prefix=fd00::"), card.ascend().device_ip()),
            "fd00::100");
}

TEST_F(Live, LeavesNothingRunningOnAHostWithoutCards) {
  Use(kNvml);
  SetCards("cards=0");
  Watch();
  AwaitStates("");
  EXPECT_TRUE(Eventually([&] { return Workers().empty(); }));
}

TEST_F(Live, SamplesAndReportsAtOnceWhenAsked) {
  Use(kNvml);
  options_.library_interval = 1h;
  SetCards("cards=1");
  Watch();
  AwaitStates("u");
  watcher_->Refresh();
  Await([&](const v1::Topology&) { return reports_ == 2; });
  SetCards("cards=1 lost=0");
  watcher_->Refresh();
  AwaitStates("F");
}

TEST_F(Live, BlamesNoCardForAWorkerKilledWhileIdle) {
  Use(kNvml);
  options_.library_interval = 1h;
  SetCards("cards=2");
  Watch();
  AwaitStates("u u");
  ASSERT_TRUE(Eventually([&] { return Workers().size() == 1; }));
  const std::string worker = absl::StrCat("/proc/", Workers()[0]);
  kill(Workers()[0], SIGKILL);
  ASSERT_TRUE(Eventually([&] {
    return !ReadFile(worker + "/stat").ok() ||
           absl::StrContains(ReadFile(worker + "/stat").value_or(""), ") Z");
  }));
  SetCards("cards=2 processes=1:1");
  watcher_->Refresh();
  EXPECT_EQ(
      States(Await([](const v1::Topology& host) { return host.cards(1).processes_size() == 1; })),
      "u u");
}

TEST_F(Live, KeepsItsWorkerThoughACardIsForbidden) {
  Use(kNvml);
  options_.library_interval = 1h;
  SetCards("cards=2 forbidden=0");
  Watch();
  AwaitStates("W u");
  ASSERT_TRUE(Eventually([&] { return Workers().size() == 1; }));
  const std::vector<pid_t> first = Workers();
  for (int round = 2; round < 110; ++round) {
    watcher_->Refresh();
    Await([&](const v1::Topology&) { return reports_ == round; });
  }
  EXPECT_EQ(Workers(), first);
}

TEST_F(Live, ANewWorkerListensForXidsAtOnce) {
  Use(kNvml);
  options_.health_interval = 1h;
  SetCards("cards=2");
  Watch();
  AwaitStates("u u");
  SetCards("cards=2 crash=0");
  AwaitStates("F u");
  SetCards("cards=2 crash=0 xids=1:48");
  watcher_->Refresh();
  Await([](const v1::Topology& host) {
    return std::ranges::count(host.health(), "xid-48", &v1::HealthProblem::code) > 0;
  });
}

TEST_F(Live, StopsAskingWhenEveryCardHangs) {
  Use(kNvml);
  options_.card_deadline = 1500ms;
  options_.start_deadline = 4s;
  const v1::Topology host = Discover("hang=0-7");
  ASSERT_EQ(States(host), "F F F F F F F F");
  EXPECT_THAT(host.cards(7).unusable(), HasSubstr("not asked"));
}

// The same behaviour through DCMI and through the tools.
class Ascend : public Live, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    Live::SetUp();
    Use(GetParam());
  }
};
INSTANTIATE_TEST_SUITE_P(Sources, Ascend, testing::Values(kDcmi, kTools));

TEST_P(Ascend, DescribesEachFamily) {
  v1::Topology host = Discover("family=910A host=2 warning=1");
  ASSERT_EQ(EACH_CARD(host, card.health()), "OK Warning OK OK OK OK OK OK");
  EXPECT_EQ(LinkCounts(host), "HCCS=12 SYS=16");
  EXPECT_EQ(host.cards(5).ascend().ShortDebugString(),
            "family: ASCEND_FAMILY_910A card_id: 5 chip_id: 0 logical_id: 5 physical_id: 5 "
            "device_ip: \"192.168.2.105\" netmask: \"255.255.255.0\"");
  EXPECT_EQ(host.cards(5).uuid(), "00000001-00000000-00000000-00000002-00000005");
  EXPECT_EQ(host.cards(5).bus_id(), "0000:a5:00.0");
  EXPECT_EQ(host.cards(5).memory_bytes(), uint64_t{64} << 30);
  EXPECT_EQ(Problems(host), "");

  host = Discover("family=A3 cards=4 host=1 super_pod=7");
  EXPECT_EQ(LinkCounts(host), "HCCS_SW=4 SIO=2");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.ascend().super_pod_id(), "/",
                                         card.ascend().super_device_id())),
            "7/4194304 7/4259841 7/4456450 7/4521987");

  host = Discover("family=310P cards=4");
  EXPECT_EQ(
      EACH_CARD(host, absl::StrCat(card.index(), "=", card.ascend().card_id(), "@", Bus(card))),
      "0=1536@a0 1=1536@a0 2=1792@a1 3=1792@a1");
  EXPECT_EQ(EACH_CARD(host, card.memory_bytes() >> 20), "44280 44280 44280 44280");
}

TEST_P(Ascend, KeepsTheIdSpacesApartInAContainer) {
  Use("ASCEND_RT_VISIBLE_DEVICES=1,2 3");
  const v1::Topology host = Discover("ids=4-7");
  EXPECT_EQ(EACH_CARD(host, absl::StrCat(card.index(), "/", card.ascend().logical_id())),
            "4/0 5/1 6/2 7/3");
  ASSERT_EQ(States(host), "W u u W");
  EXPECT_EQ(host.cards(0).unusable(), "hidden by ASCEND_RT_VISIBLE_DEVICES='1,2 3'");
  EXPECT_EQ(host.cards(1).ascend().device_ip(), "192.168.0.105");
}

TEST_P(Ascend, PlacesChipsByTheDriversAffinity) {
  UseTwoCardBus();
  EXPECT_EQ(EACH_CARD(Discover("cards=2 cpus=1/0"), Numa(card)), "1 0 1 0");
}

TEST_P(Ascend, FallsBackOnHccnConf) {
  ASSERT_EQ(Failure(WriteFileDurably(options_.hccn_conf, "address_5=10.0.0.5\n")), "OK");
  EXPECT_EQ(EACH_CARD(Discover("ids=4-5 ip_prefix=none"), card.ascend().device_ip()), " 10.0.0.5");
  EXPECT_EQ(EACH_CARD(Discover("ids=5"), card.ascend().device_ip()), "192.168.0.105");
}

class AnyDriver : public Ascend {
 protected:
  void SetUp() override {
    Ascend::SetUp();
    options_.card_deadline = GetParam() == kTools ? 1s : 3s;  // Tools get three times this.
  }
};
INSTANTIATE_TEST_SUITE_P(Sources, AnyDriver, testing::Values(kNvml, kDcmi, kTools));

TEST_P(AnyDriver, AFaultCostsOnlyItsCard) {
  const v1::Topology host = Discover("cards=5 hang=0 crash=2 lost=3 processes=4:1");
  ASSERT_EQ(States(host), "F u F F u");
  EXPECT_THAT(host.cards(0).unusable(), HasSubstr("hangs: no answer within 3s"));
  EXPECT_THAT(host.cards(2).unusable(), HasSubstr("crashed: Segmentation fault"));
  EXPECT_EQ(EACH_CARD(host, Bus(card)), "? a1 ? ? a4");
  EXPECT_EQ(host.cards(4).processes_size(), 1);
  // npu-smi prints all links or none.
  EXPECT_EQ(host.links_size(), GetParam() == kTools ? 0 : 1);
  EXPECT_TRUE(Eventually([&] { return Workers().empty(); }));
}

TEST_P(AnyDriver, FollowsProcesses) {
  SetCards("cards=2");
  Watch();
  AwaitStates("u u");
  const Clock::time_point started = Clock::now();
  SetCards(absl::StrCat("cards=2 processes=1:", getpid()));
  const v1::Topology host =
      Await([](const auto& now) { return now.cards(1).processes_size() == 1; });
  ASSERT_EQ(EACH_CARD(host, card.processes_size()), "0 1");
  EXPECT_EQ(host.cards(1).processes(0).command(), "discovery_test");
  EXPECT_EQ(host.cards(1).processes(0).user(), getpwuid(geteuid())->pw_name);
  SetCards("cards=2");
  Await([](const v1::Topology& now) { return now.cards(1).processes().empty(); });
  watcher_.reset();
  EXPECT_GT(sampled_since_, started);
  EXPECT_EQ(reports_, 3);
}

TEST_P(AnyDriver, CardsFailAndRecoverWhileOthersStayFresh) {
  SetCards("cards=3");
  Watch();
  const v1::Topology sound = AwaitStates("u u u");
  for (const std::string fault : {"hang", "crash", "lost"}) {
    SetCards("cards=3 " + fault + "=1");
    EXPECT_EQ(AwaitStates("u F u").cards(1).uuid(), sound.cards(1).uuid()) << fault;
    SetCards("cards=3 processes=2:1 " + fault + "=1");
    Await([](const v1::Topology& host) { return host.cards(2).processes_size() == 1; });
    // The worker, and a retry each for the card, the survey and the links; each may run a tool.
    EXPECT_LE(Workers().size(), GetParam() == kTools ? 8 : 3) << fault;
    SetCards("cards=3");
    Await([&](v1::Topology host) {
      // What is left of the fault is a notice of it.
      if (std::ranges::any_of(host.health(), IsFault)) return false;
      *host.mutable_health() = sound.health();
      return host.DebugString() == sound.DebugString();
    });
  }
}

TEST_P(AnyDriver, WaitsForADriverThatStartsLate) {
  options_.start_deadline = 3s;
  SetCards("cards=1 driver=hang");
  Watch();
  EXPECT_THAT(Problems(AwaitStates("")), HasSubstr("hangs"));
  SetCards("cards=1");
  EXPECT_EQ(Problems(AwaitStates("u")), "");
}

TEST_P(AnyDriver, TheDestructorWaitsForNoDriver) {
  options_.start_deadline = 1h;
  SetCards("driver=hang");
  Watch();
  ASSERT_TRUE(Eventually([&] { return Workers().size() >= 2; }));
  watcher_.reset();
  EXPECT_EQ(reports_, 0);
  EXPECT_TRUE(Eventually([&] { return Workers().empty(); }));
}

TEST_P(AnyDriver, HungWorkersDieWithTheirParent) {
  options_.start_deadline = 1h;
  SetCards("driver=hang");
  const pid_t parent = fork();
  if (parent == 0) _exit(DiscoverOnce(options_).cards_size());
  EXPECT_TRUE(Eventually([&] {
    return std::ranges::any_of(Workers(), [](pid_t pid) {
      return absl::StrContains(ReadFile(absl::StrCat("/proc/", pid, "/maps")).value_or(""),
                               "/fakes/");
    });
  }));
  kill(parent, SIGKILL);
  waitpid(parent, nullptr, 0);
  EXPECT_TRUE(Eventually([&] { return Workers().empty(); }));
}

}  // namespace
}  // namespace coord::test
