#include <rapidcheck.h>

#include <set>

#include "absl/strings/str_replace.h"
#include "agent/probe/pattern.h"
#include "common/os/file.h"
#include "common/probe/arguments.h"
#include "common/probe/nccl_tests.h"
#include "common/probe/sweep.h"
#include "common/probe/transcript.h"
#include "tests/unit/support/support.h"

namespace coord::probe {
namespace {

using test::Must;
using test::Proto;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Sample(absl::string_view name) {
  return Must(ReadFile(test::SamplePath(absl::StrCat("nvidia/nccl-", name, ".txt"))));
}

struct Reading {
  const char* name;
  v1::Collective collective;
  uint32_t ranks;
  int rows;
  double busbw;
  double average;
  bool checked;
};

constexpr Reading kReadings[] = {
    {"all_reduce-2x4GH200-healthy", v1::COLLECTIVE_ALL_REDUCE, 8, 25, 122.57, 19.7866, true},
    {"all_reduce-2x4GH200-slow-network", v1::COLLECTIVE_ALL_REDUCE, 8, 25, 5.43, 1.58767, true},
    {"all_reduce-8xA100-old", v1::COLLECTIVE_ALL_REDUCE, 8, 34, 235.26, 68.4048, false},
    {"all_gather-8xA100-old", v1::COLLECTIVE_ALL_GATHER, 8, 34, 223.39, 58.2651, false},
    {"reduce_scatter-8xA100-old", v1::COLLECTIVE_REDUCE_SCATTER, 8, 34, 231.52, 60.168, false},
    {"broadcast-8xA100-old", v1::COLLECTIVE_BROADCAST, 8, 34, 232.81, 64.8653, false},
    {"alltoall-8xA100-old", v1::COLLECTIVE_ALLTOALL, 8, 34, 224.31, 58.6481, false},
    {"alltoall-1gpu", v1::COLLECTIVE_ALLTOALL, 1, 1, 0, 0, true},
};

TEST(NcclTests, ReadsRealOutput) {
  SKIP_WITHOUT_SAMPLES();
  for (const Reading& reading : kReadings) {
    SCOPED_TRACE(reading.name);
    const v1::ProbeResult result = Must(ReadNcclTests(Sample(reading.name)));
    EXPECT_EQ(result.outcome(), v1::PROBE_OUTCOME_PASSED);
    EXPECT_EQ(result.world_size(), reading.ranks);
    ASSERT_EQ(result.rows_size(), reading.rows);
    EXPECT_EQ(result.busbw(), reading.busbw);
    EXPECT_EQ(result.average_busbw(), reading.average);
    EXPECT_EQ(result.rows(0).out_of_place().has_wrong(), reading.checked);
  }
  const v1::ProbeResult hung = Must(ReadNcclTests(Sample("all_reduce-2x4090-hang")));
  EXPECT_EQ(hung.outcome(), v1::PROBE_OUTCOME_TIMED_OUT);
  EXPECT_EQ(hung.world_size(), 2);
  EXPECT_EQ(hung.rows_size(), 0);
}

TEST(NcclTests, OurFormulasGiveTheirFigures) {
  SKIP_WITHOUT_SAMPLES();
  for (const Reading& reading : kReadings) {
    v1::ProbeResult result = Must(ReadNcclTests(Sample(reading.name)));
    for (const v1::SweepRow& row : result.rows()) {
      if (row.bytes() < 1024) continue;
      SCOPED_TRACE(absl::StrCat(reading.name, " at ", row.bytes()));
      const v1::SweepTiming& theirs = row.out_of_place();
      const v1::SweepTiming ours =
          TimingOf(reading.collective, row.bytes(), reading.ranks, theirs.time_us());
      EXPECT_NEAR(ours.algbw(), theirs.algbw(), 0.006 + theirs.algbw() / 1000);
      EXPECT_NEAR(ours.busbw(), theirs.busbw(), 0.006 + theirs.busbw() / 1000);
      const Shape shape = ShapeOf(reading.collective, row.bytes(), reading.ranks);
      EXPECT_EQ(shape.count, row.count());
      EXPECT_EQ(shape.bytes(), row.bytes());
    }
    SummarizeRows(result);
    EXPECT_NEAR(result.average_busbw(), reading.average, 0.01) << reading.name;
  }
}

// Made up.
constexpr absl::string_view kTable = R"(# nThread 1 nGpus 1 minBytes 1024 maxBytes 2048
#  Rank  0 Group  0 Pid 1 on a device  0 [0x01] GPU
#  Rank  1 Group  0 Pid 2 on b device  0 [0x01] GPU
#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong
   1024    256 float    sum    -1  10.0   0.10   0.10      0  10.0   0.10   0.10      0
   2048    512 float    sum    -1  10.0   0.20   0.25      0  10.0   0.20   0.20      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 0.16
)";

v1::ProbeResult ReadChanged(absl::string_view from, absl::string_view to) {
  return Must(ReadNcclTests(absl::StrReplaceAll(kTable, {{from, to}})));
}

TEST(NcclTests, ReadsTheSameHoweverItWasSaved) {
  const std::string clean = Must(ReadNcclTests(kTable)).DebugString();
  for (const char* line_end : {"\r\n", "\n\n", "\n[0] ", "\n[1,0]<stdout>:", "\n 0: ",
                               "\na:1:1 [0] NCCL INFO Connected all rings\n"}) {
    EXPECT_EQ(ReadChanged("\n", line_end).DebugString(), clean) << line_end;
  }
  EXPECT_EQ(ReadChanged(" ", "\t").DebugString(), clean);
  EXPECT_EQ(ReadChanged("# nThread", "\xEF\xBB\xBF$ ./all_reduce_perf\n# nThread").DebugString(),
            clean);
  EXPECT_THAT(test::Failure(ReadNcclTests("hello\n")), HasSubstr("expected the output of nccl"));
}

TEST(NcclTests, ReadsARowThatDebugLinesHaveSplit) {
  const v1::ProbeResult result =
      ReadChanged("-1  10.0   0.20",
                  "-1a:1:1 [0] NCCL INFO AllReduce: opCount 1\na:1:1 [0] NCCL INFO x\n 10 0.20");
  EXPECT_EQ(result.DebugString(), Must(ReadNcclTests(kTable)).DebugString());
}

TEST(NcclTests, PassesNothingThatFailedOrWasCutShort) {
  EXPECT_EQ(ReadChanged("0 OK", "3 FAILED").outcome(), v1::PROBE_OUTCOME_WRONG_VALUES);
  EXPECT_EQ(ReadChanged("0.25      0", "0.25  2e+06").outcome(), v1::PROBE_OUTCOME_WRONG_VALUES);
  EXPECT_EQ(ReadChanged("0.16", "0.16 FAILED").outcome(), v1::PROBE_OUTCOME_LIBRARY_ERROR);
  const v1::ProbeResult failed = ReadChanged("# Out", "b: Test NCCL failure common.cu:1 'x'\n#");
  EXPECT_EQ(failed.outcome(), v1::PROBE_OUTCOME_LIBRARY_ERROR);
  EXPECT_EQ(failed.summary(), "b: Test NCCL failure common.cu:1 'x'");
  for (size_t size = kTable.find('\n'); size < kTable.find("OK") + 2; ++size) {
    EXPECT_EQ(Must(ReadNcclTests(kTable.substr(0, size))).outcome(), v1::PROBE_OUTCOME_TIMED_OUT)
        << size;
  }
}

TEST(NcclTests, ReadsOurOwnTable) {
  const auto result = Proto<v1::ProbeResult>(
      "rows { collective: COLLECTIVE_SENDRECV bytes: 64 count: 16 "
      "       out_of_place { time_us: 2 algbw: 0.03 busbw: 0.03 wrong: 5 } }");
  const v1::ProbeResult read = Must(ReadNcclTests(
      FormatHeading(v1::COLLECTIVE_SENDRECV) + FormatRow(result.rows(0)) + FormatFooter(result)));
  EXPECT_EQ(read.outcome(), v1::PROBE_OUTCOME_WRONG_VALUES);
  ASSERT_EQ(read.rows_size(), 1);
  EXPECT_EQ(read.rows(0).DebugString(), result.rows(0).DebugString());
}

TEST(Sweep, DefaultsGiveWayToWhatWasSaid) {
  const auto sizes = [](const std::string& said) {
    return Sizes(WithDefaults(Proto<v1::Sweep>(said), DefaultSweep(v1::PROBE_BACKEND_NCCL)));
  };
  EXPECT_EQ(sizes("").size(), 11);
  EXPECT_EQ(sizes("").front(), kMiB);
  EXPECT_EQ(sizes("").back(), 1024 * kMiB);
  EXPECT_THAT(sizes("max_bytes: 8"), ElementsAre(8));
  EXPECT_THAT(sizes("min_bytes: 4294967296"), ElementsAre(4096 * kMiB));
  EXPECT_THAT(sizes("min_bytes: 10 max_bytes: 999 factor: 10"), ElementsAre(10, 100));
}

TEST(Sweep, DeadlinesGrowWithSize) {
  const v1::Sweep sweep = DefaultSweep(v1::PROBE_BACKEND_GLOO);
  EXPECT_EQ(StepDeadline(sweep, 0), absl::Seconds(20));
  EXPECT_EQ(StepDeadline(sweep, 125'000'000), absl::Seconds(30));
  EXPECT_GT(MeetingDeadline(sweep, 2), StepDeadline(sweep, 0));
  EXPECT_GT(
      TestDeadline(sweep, 2),
      MeetingDeadline(sweep, 2) + StepDeadline(sweep, sweep.max_bytes() * sweep.iterations()));
}

TEST(Sweep, ReachesTheProbeUnchanged) {
  const Order sent{.backend = v1::PROBE_BACKEND_HCCL,
                   .sweep = Proto<v1::Sweep>(
                       "collectives: [COLLECTIVE_SENDRECV, COLLECTIVE_ALL_GATHER] min_bytes: 12 "
                       "max_bytes: 5000000000 factor: 3 iterations: 7 skip_in_place: true "
                       "timeout { seconds: 90 nanos: 500000000 }"),
                   .load_only = true};
  v1::Program program;
  SetCommand(sent, program);
  Order received;
  Flags flags("", "");
  DeclareOrder(flags, received);
  ASSERT_FALSE(flags.Parse({program.arguments().begin() + 1, program.arguments().end()}));
  EXPECT_EQ(received.backend, sent.backend);
  EXPECT_EQ(received.sweep.DebugString(), sent.sweep.DebugString());
  EXPECT_TRUE(received.load_only);
}

TEST(Pattern, SumsAreExactInAnyOrder) {
  constexpr size_t kSize = 16;
  for (const uint32_t ranks : {1, 2, 3, 8, 1000, 5000, 70'000}) {
    const Pattern pattern(ranks, /*seed=*/ranks);
    std::vector<float> wanted(kSize);
    pattern.Fill(std::nullopt, 77, absl::MakeSpan(wanted));
    for (const bool backwards : {false, true}) {
      std::vector<float> sums(kSize);
      std::vector<float> values(kSize);
      for (uint32_t rank = 0; rank < ranks; ++rank) {
        pattern.Fill(backwards ? ranks - 1 - rank : rank, 77, absl::MakeSpan(values));
        for (size_t i = 0; i < kSize; ++i) sums[i] += values[i];
      }
      EXPECT_EQ(sums, wanted) << ranks;
    }
  }
}

TEST(Pattern, TellsRanksPlacesAndCallsApart) {
  std::set<std::vector<float>> seen;
  for (uint32_t i = 0; i < 8 * 8 * 8; ++i) {
    std::vector<float> values(4);
    Pattern(8, /*seed=*/i / 64).Fill(i / 8 % 8, i % 8 * kMiB, absl::MakeSpan(values));
    EXPECT_THAT(values, testing::Each(testing::Ne(0)));
    EXPECT_TRUE(seen.insert(values).second) << i;
  }
}

std::string Event(const std::string& text) { return FormatEvent(Proto<v1::ProbeEvent>(text)); }

std::string Row(double time_us, int wrong) {
  return Event(absl::StrCat("row { collective: COLLECTIVE_ALL_REDUCE bytes: 4000 count: 1000 ",
                            "out_of_place { time_us: ", time_us, " wrong: ", wrong, " } }"));
}

std::string End(absl::string_view outcome, absl::string_view phase) {
  return Event(absl::StrCat("report { outcome: PROBE_OUTCOME_", outcome, " phase: PROBE_PHASE_",
                            phase, " }"));
}

void Add(Transcript& transcript, uint32_t rank, const std::string& data,
         v1::Channel channel = v1::CHANNEL_STDOUT) {
  v1::OutputChunk chunk;
  chunk.set_rank(rank);
  chunk.set_channel(channel);
  chunk.set_data(data);
  transcript.Add(chunk);
}

TEST(Transcript, FindsEventsAmongDebugLinesInChunksOfAnySize) {
  const std::string output = "NCCL INFO one\n" + Row(1, 2) + "NCCL INFO \x1b unended" +
                             End("WRONG_VALUES", "RUNNING") + "last";
  EXPECT_TRUE(rc::check([&] {
    Transcript transcript(2);
    Add(transcript, 0, Row(3, 1) + End("PASSED", "CLOSING"));
    RC_ASSERT(transcript.RowsFrom(0).empty());
    for (size_t done = 0, size = 0; done < output.size(); done += size) {
      size = *rc::gen::inRange<size_t>(1, 200);
      Add(transcript, 1, output.substr(done, size));
    }
    const v1::ProbeResult result = transcript.Result();
    RC_ASSERT(result.summary() == "rank 1 got wrong values");
    RC_ASSERT(result.ranks(1).output() == "NCCL INFO one\nNCCL INFO \\x1b unended\nlast\n");
    RC_ASSERT(result.rows(0).out_of_place().wrong() == 3U);
    RC_ASSERT(result.busbw() == 2.0);
  }));
}

TEST(Transcript, BlamesTheRankThatExplainsTheOthers) {
  const auto summary = [](const std::string& first, const std::string& second) {
    Transcript transcript(2);
    Add(transcript, 0, first);
    Add(transcript, 1, second);
    return transcript.Result().summary();
  };
  EXPECT_EQ(summary(End("PASSED", "CLOSING"), End("PASSED", "CLOSING")), "");
  EXPECT_EQ(summary(End("PASSED", "CLOSING"), ""), "rank 1 fell silent");
  EXPECT_EQ(summary(End("TIMED_OUT", "RUNNING"), ""), "rank 1 fell silent");
  EXPECT_EQ(summary(End("PEER_FAILED", "RUNNING"), End("DEVICE_ERROR", "RUNNING")),
            "rank 1 had an error on its card");
  EXPECT_EQ(summary(End("TIMED_OUT", "RENDEZVOUS"), End("TIMED_OUT", "OPENING")),
            "rank 1 timed out while opening its device");
}

TEST(Transcript, KeepsLittleOfAFlood) {
  Transcript transcript(1);
  for (int i = 0; i < 2000; ++i) Add(transcript, 0, absl::StrCat("line ", i, "\n"));
  for (int i = 0; i < 100; ++i) Add(transcript, 0, std::string(10'000, 'x'));
  Add(transcript, 0, End("TIMED_OUT", "RUNNING"));
  Add(transcript, 0, End("PASSED", "CLOSING"), v1::CHANNEL_STDERR);
  const v1::ProbeResult result = transcript.Result();
  EXPECT_EQ(result.outcome(), v1::PROBE_OUTCOME_TIMED_OUT);
  EXPECT_THAT(result.ranks(0).output(), HasSubstr("line 1999\n"));
  EXPECT_LT(result.ranks(0).output().size(), 10'000);
}

}  // namespace
}  // namespace coord::probe
