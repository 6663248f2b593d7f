// What needs a made-up clock or sysfs. All log lines here are made up.
#include <poll.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "agent/health/host_health.h"
#include "common/hardware/merge.h"
#include "common/health/ascend.h"
#include "common/health/nvidia.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "tests/unit/support/support.h"

namespace coord::test {
namespace {

using namespace std::chrono_literals;

// "xid-79 FAULT x2" for each.
template <typename Problems>
std::string Brief(const Problems& problems) {
  return absl::StrJoin(problems, ", ", [](std::string* out, const v1::HealthProblem& problem) {
    absl::StrAppend(out, problem.code(), " ", v1::Severity_Name(problem.severity()).substr(9),
                    problem.count() > 1 ? absl::StrCat(" x", problem.count()) : "");
  });
}

std::string XidLine(int xid, const std::string& text = "made up") {
  return absl::StrCat("NVRM: Xid (PCI:0000:a1:00): ", xid, ", ", text);
}

class History : public testing::Test {
 protected:
  HealthProblems At(std::chrono::nanoseconds time, const HealthProblems& seen,
                    bool some_card_answers = true) {
    return conditions_.Update(seen, some_card_answers,
                              {health::Clock::time_point(time), 1 + time.count()});
  }

  const HealthProblems link_down_ = GradeAscend({.link_down = true}, {});
  health::Conditions conditions_;
};

TEST_F(History, ALinkCountsAsDownAfter20SecondsAndAsUpAfter60) {
  EXPECT_EQ(Brief(At(0s, link_down_)), "roce-link-down WARNING");
  EXPECT_EQ(conditions_.next_change().time_since_epoch(), 20s);
  EXPECT_EQ(Brief(At(19s, link_down_)), "roce-link-down WARNING");
  const HealthProblems down = At(20s, link_down_);
  EXPECT_EQ(Brief(down), "roce-link-down FAULT");
  EXPECT_TRUE(MayPass(down[0]) && Holds(down[0]));
  EXPECT_EQ(Brief(At(30s, {})), "roce-link-down FAULT");
  EXPECT_EQ(Brief(At(80s, link_down_)), "roce-link-down FAULT");
  EXPECT_EQ(Brief(At(90s, {})), "roce-link-down FAULT");
  EXPECT_EQ(Brief(At(149s, {})), "roce-link-down FAULT");
  EXPECT_EQ(Brief(At(150s, {})), "roce-link-down NOTICE");
  EXPECT_EQ(Brief(At(25h, {})), "");
}

TEST_F(History, FlapsAreNeverAFaultButManyAreAWarning) {
  std::string after;
  for (int flap = 0; flap < 5; ++flap) {
    EXPECT_FALSE(IsFault(At(flap * 20s, link_down_)[0]));
    after = Brief(At(flap * 20s + 10s, {}));
    EXPECT_EQ(after.find("NOTICE") != after.npos, flap < 4);
  }
  EXPECT_EQ(after, "roce-link-down WARNING x5");
}

TEST_F(History, ARisingCounterIsNewsOnlyEveryFiveMinutes) {
  const auto evidence = [&](std::chrono::seconds time) {
    const NvidiaReadings readings{.corrected_ecc = 20'000 + static_cast<uint64_t>(time.count())};
    return At(time, GradeNvidia(readings))[0].evidence(0).substr(0, 5);
  };
  EXPECT_EQ(evidence(0s), "20000");
  EXPECT_EQ(evidence(299s), "20000");
  EXPECT_EQ(evidence(300s), "20300");
}

TEST_F(History, OnlyALongSilenceOfOneCardLeavesAQuarantine) {
  const HealthProblems silent = {SilentCard("hangs")};
  EXPECT_TRUE(MayPass(At(0s, silent)[0]));
  EXPECT_TRUE(MayPass(At(299s, silent)[0]));
  EXPECT_TRUE(MayPass(At(300s, silent, /*some_card_answers=*/false)[0]));
  EXPECT_FALSE(MayPass(At(301s, silent)[0]));
}

TEST(Ledger, CountsAnXidOnceWhicheverSourceHasItFirst) {
  XidLedger ledger;
  ledger.AddLine(XidLine(48), 1);
  ledger.EndBacklog();
  ledger.AddEvent("0000:a1:00.0", 48, 2);
  ledger.AddLine(XidLine(48), 3);
  ledger.AddLine(XidLine(48), 4);
  ledger.AddEvent("0000:a1:00.0", 48, 5);
  EXPECT_EQ(Brief(ledger.Problems()), "xid-48 FAULT x3");
  EXPECT_EQ(ledger.Problems()[0].last_seen_ns(), 4);
}

TEST(Ledger, StaysSmallInAFloodAndStillTakesAFault) {
  XidLedger ledger;
  for (int i = 0; i < 5'000; ++i) ledger.AddLine(XidLine(1000 + i % 500, std::string(400, 'x')), 1);
  ledger.AddLine(XidLine(79), 2);
  size_t bytes = 0;
  for (const v1::HealthProblem& problem : ledger.Problems()) bytes += problem.ByteSizeLong();
  EXPECT_LT(bytes, 400 * kKiB);
  EXPECT_EQ(std::ranges::count_if(ledger.Problems(), IsFault), 1);
}

TEST(Ledger, FollowsTheRecoveryActionThatTheDriverNames) {
  XidLedger ledger;
  ledger.AddLine(XidLine(154, "GPU recovery action changed from 0x0 (None) to 0x2 (Reboot)"), 1);
  EXPECT_EQ(ledger.Problems()[0].advice(), "reboot the host");
  EXPECT_TRUE(IsFault(ledger.Problems()[0]));
  ledger.AddLine(XidLine(154, "GPU recovery action changed from 0x2 (Reboot) to 0x0 (None)"), 2);
  EXPECT_EQ(Brief(ledger.Problems()), "xid-154 NOTICE x2");
}

TEST(Stamps, SyslogsMissingYearIsTheLatestThatIsPast) {
  const auto local = [](int year, int month, int day) {
    return absl::ToUnixNanos(
        absl::FromCivil(absl::CivilDay(year, month, day), absl::LocalTimeZone()));
  };
  EXPECT_EQ(StampOf("Dec 31 00:00:00 h kernel: x", local(2025, 1, 2)).wall_ns, local(2024, 12, 31));
  EXPECT_EQ(StampOf("Jan  1 00:00:00 h kernel: x", local(2025, 1, 2)).wall_ns, local(2025, 1, 1));
  EXPECT_EQ(StampOf("1970-01-01T01:00:05,000001+01:00 x", 0).wall_ns, 5'000'000'000);
}

TEST(AscendGrades, AnUnlistedCodeIsolatesUnlessItIsMinor) {
  const FaultTable own = Must(LoadFaultTable(""));
  const FaultTable vendors{.complete = true};
  const auto grade = [](const char* level, uint64_t code, const FaultTable& table) {
    return Brief(GradeAscend({.level = level, .codes = {{code}}}, table));
  };
  EXPECT_EQ(grade("Warning", 1, vendors), "ascend-warning WARNING");
  EXPECT_EQ(grade("Alarm", 1, vendors), "ascend-isolate FAULT");
  EXPECT_EQ(grade("Alarm", 1, own), "ascend-alarm FAULT");
  EXPECT_EQ(grade("Critical", 1, own), "ascend-critical FAULT");
  EXPECT_EQ(grade("Alarm", 0x80CB8009, own), "ascend-rerun NOTICE");
}

TEST(AscendGrades, OurOwnCodesAgreeWithTheVendorsFile) {
  SKIP_WITHOUT_SAMPLES();
  const FaultTable vendors = Must(LoadFaultTable(SamplePath("ascend/fault_codes.json")));
  const FaultTable own = Must(LoadFaultTable(""));
  for (const auto& [code, grade] : own.grades) EXPECT_EQ(vendors.grades.at(code), grade) << code;
  EXPECT_EQ(vendors.grades.size(), 132 + 33 + 26 + 23 + 162 + 215 + 200 + 13 - 2);  // Repeats.
  EXPECT_EQ(vendors.grades.at(0xA2301001), FaultGrade::kSeparateNpu);
  EXPECT_EQ(vendors.grades.at(0x110001024), FaultGrade::kPreSeparateNpu);
}

// A terminal is a device that, like /dev/kmsg, gives one line for each read.
TEST(Kmsg, RecordsAreDatedAndSplitIntoTheirLines) {
  const Fd kernel(posix_openpt(O_RDWR | O_NOCTTY));
  ASSERT_EQ(unlockpt(kernel.get()), 0);
  const Fd keeps_input = Must(OpenFile(ptsname(kernel.get()), O_RDONLY | O_NOCTTY));
  ASSERT_EQ(Failure(WriteAll(kernel.get(),
                             "4,7,1000002,-;NVRM: The NVIDIA GPU 0000:b1:00.0\\x0aNVRM: has "
                             "fallen off the bus\n")),
            "OK");
  pollfd input{.fd = keeps_input.get(), .events = POLLIN};
  ASSERT_EQ(poll(&input, 1, 30'000), 1);
  XidLedger ledger;
  ASSERT_EQ(Failure(health::LogFollower(ptsname(kernel.get())).Read(ledger)), "OK");
  const HealthProblems problems = ledger.Problems();
  ASSERT_EQ(Brief(problems), "off-bus FAULT");
  EXPECT_EQ(problems[0].card().bus_id(), "0000:b1:00.0");
  EXPECT_EQ(problems[0].evidence(0), "[1.000002] NVRM: has fallen off the bus");
  const int64_t uptime_ns = (health::Clock::now().time_since_epoch() - 1s) / 1ns;
  EXPECT_NEAR(WallNanos() - problems[0].last_seen_ns(), uptime_ns, 1e9);
}

class Host : public testing::Test {
 protected:
  void Write(const std::string& name, const std::string& content, int flags = O_APPEND) const {
    const std::string path = absl::StrCat(folder_.path(), "/", name);
    ASSERT_EQ(Failure(MakePrivateDirectory(path.substr(0, path.rfind('/')))), "OK");
    const Fd file = Must(OpenFile(path, O_WRONLY | O_CREAT | flags));
    ASSERT_EQ(Failure(WriteAll(file.get(), content)), "OK");
  }

  // Card 0 answers, and the next `unclaimed` are only on the bus.
  v1::Topology See(int unclaimed = 0) {
    auto host = Proto<v1::Topology>("cards { vendor: VENDOR_NVIDIA bus_id: '0000:a0:00.0' }");
    for (int i = 1; i <= unclaimed; ++i) {
      *host.add_cards() =
          Proto<v1::Card>(absl::StrCat("vendor: VENDOR_NVIDIA index: ", i, " bus_id: '0000:a", i,
                                       ":00.0' withheld: true unusable: '", kOnlyOnTheBus, "'"));
    }
    health_.PollXids({}, /*eagerly=*/true);
    health_.Annotate(host);
    return host;
  }

  const TempDir folder_;
  const std::string log_ = folder_.path() + "/log";
  health::HostHealth health_{{log_, folder_.path(), 1h}};
};

TEST_F(Host, ACardThatTheDriverLeftOutIsLostUnlessItMayBeAnothers) {
  Write("log", "");
  Write("0000:a0:00.0/device", "0x2330\n");
  Write("0000:a1:00.0/device", "0x128b\n");
  EXPECT_TRUE(See(1).cards(1).withheld()) << "a display card";
  Write("0000:a1:00.0/device", "0x2330\n", O_TRUNC);
  EXPECT_TRUE(See(2).cards(1).withheld()) << "a container";
  EXPECT_EQ(Brief(See(1).health()), "lost FAULT");
  Write("0000:a1:00.0/driver", "");
  EXPECT_TRUE(See(1).cards(1).withheld()) << "a container, or a virtual machine's card";
  Write("0000:a1:00.0/config", "\xff\xff\xff\xff");
  EXPECT_EQ(See(1).cards(1).unusable(), "the card is lost: it no longer answers on the PCI bus");
}

TEST_F(Host, ACardThatLeftTheBusIsKnownFromTheLog) {
  const std::string uuid = "GPU-00000001-0000-0000-0000-000000000000";
  Write("log", absl::StrCat("NVRM: GPU at PCI:0000:a1:00: ", uuid, "\n", XidLine(79), "\n"));
  const v1::Topology host = See();
  ASSERT_EQ(Brief(host.health()), "lost FAULT, xid-79 FAULT");
  EXPECT_EQ(host.cards(1).uuid(), uuid);
  EXPECT_EQ(host.health(1).card().index(), 1);
}

TEST_F(Host, FollowsALogThatIsLateWrittenInPiecesAndRotated) {
  const std::string line = "NVRM: Xid (PCI:0000:a0:00): 31, made up\n";
  EXPECT_EQ(Brief(See().health()), "kernel-log NOTICE");
  const auto count = [&] { return See().health().rbegin()->count(); };
  Write("log", line + line.substr(0, 29));
  EXPECT_EQ(count(), 1);
  Write("log", line.substr(29));
  EXPECT_EQ(count(), 2);
  Write("log", line, O_TRUNC);
  EXPECT_EQ(count(), 3);
  Write("log", line);
  ASSERT_EQ(rename(log_.c_str(), (log_ + ".1").c_str()), 0);
  Write("log", line);
  EXPECT_EQ(count(), 5);

  Write("log", line);
  EXPECT_FALSE(health_.PollXids({}, /*eagerly=*/false)) << "a repeat is no news";
  Write("log", "NVRM: Xid (PCI:0000:a0:00): 48, made up\n");
  EXPECT_TRUE(health_.PollXids({}, /*eagerly=*/false));
}

TEST_F(Host, ALinkThatIsDownOnEveryChipFromTheStartIsNoFault) {
  Write("log", "");
  auto host = Proto<v1::Topology>("cards { ascend { device_ip: '10.0.0.1' } } cards { index: 1 }");
  for (const uint32_t index : {0, 1})
    (*host.add_health() = GradeAscend({.link_down = true}, {})[0]).mutable_card()->set_index(index);
  health_.Annotate(host);
  EXPECT_EQ(Brief(host.health()), "roce-link-down WARNING");
  EXPECT_EQ(health_.next_change(), health::Clock::time_point::max());
}

}  // namespace
}  // namespace coord::test
