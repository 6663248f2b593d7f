#include <random>

#include "absl/strings/str_replace.h"
#include "common/trace/json_cursor.h"
#include "common/trace/readers.h"
#include "tests/unit/common/trace/made_up_traces.h"
#include "tests/unit/support/support.h"

namespace coord::trace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A trace with `middle` between two stages.
std::string Around(const std::string& middle) {
  return Trace({X("compute_log_prob", 0, 10), middle, X("update_actor", 20, 30)});
}
constexpr char kBoth[] = "compute_log_prob:0-10 update_actor:20-30";

TEST(Times, AreExact) {
  EXPECT_EQ(ParseScaled("1736405443861785.631", 3), 1736405443861785631);
  EXPECT_EQ(ParseScaled("848671.6747283936", 3), 848671674);
  EXPECT_EQ(ParseScaled("1.7364054438617856e+15", 3), 1736405443861785600);
  EXPECT_EQ(ParseScaled("12E-2", 3), 120);
  EXPECT_EQ(ParseScaled("1e-05", 3), 0);
  EXPECT_EQ(ParseScaled("-2.5", 3), -2500);
  EXPECT_EQ(ParseScaled("9223372036854775.807", 3), INT64_MAX);
  for (const char* bad : {"", "-", "nan", "1x", "1e", "1e99", "9223372036854775.808",
                          "18446744073709551617", "1.2.3"}) {
    EXPECT_EQ(ParseScaled(bad, 3), std::nullopt) << bad;
  }
}

TEST(Json, TakesTheRankAndALateBaseTime) {
  const v1::Timeline timeline = Load({"\xEF\xBB\xBF" + Trace({X("update_actor", 2, 5)}, 3)});
  EXPECT_EQ(timeline.ranks(0).rank(), 3);
  EXPECT_EQ(timeline.min_time_ns(), kBase + 2 * kMs);
  EXPECT_EQ(timeline.max_time_ns(), kBase + 5 * kMs);
  EXPECT_THAT(Notes(timeline), IsEmpty());
}

TEST(Json, ReadsNamesThatAreNotJson) {
  for (const char* name : {"a\x01\n\xff", R"(C:\dir\x)", R"(ends in \)", R"(say "hi")",
                           R"(5" disk)", R"(f("a", "b"))", R"(x["k"]})"}) {
    for (const std::string& event :
         {X(name, 11, 12), X("op", 11, 12, absl::StrCat(R"("file": ")", name, "\""))}) {
      const v1::Timeline timeline = Load({Around(event)});
      EXPECT_EQ(Tasks(timeline), kBoth) << event;
      EXPECT_EQ(timeline.spans(), 3) << event;
      EXPECT_THAT(Notes(timeline), testing::Each(testing::Not(HasSubstr("lost")))) << event;
    }
  }
}

TEST(Json, GetsPastAStrayQuoteBeforeTheEvents) {
  const std::string trace =
      R"({"note": "5" disk", )" + Trace({X("update_actor", 0, 1)}, 4).substr(1);
  EXPECT_EQ(Tasks(Load({trace})), "update_actor:0-1");
  EXPECT_EQ(Load({trace}).ranks(0).rank(), 4);
}

TEST(Json, UndoesEscapesInNames) {
  const v1::Timeline timeline = Load({Trace({X(R"(megatron_policy_worker\/tr\u0061in)", 0, 1)})});
  EXPECT_EQ(Tasks(timeline), "megatron_policy_worker/train:0-1");
  EXPECT_EQ(timeline.framework(), "NeMo-RL");
  EXPECT_EQ(timeline.backend(), "Megatron");
}

TEST(Json, KeepsEveryWholeEventWhereverItIsCut) {
  const std::string trace = Around(X("compute_values", 11, 12));
  for (size_t size = 0; size < trace.size(); ++size) {
    const std::string cut = trace.substr(0, size);
    const v1::Timeline timeline = Load({cut});
    const int whole = absl::StrReplaceAll(cut, {{"{}}", "{}}!"}}).size() - size;
    EXPECT_EQ(timeline.ranks().empty() ? 0 : timeline.ranks(0).tasks_size(), whole) << cut;
    ASSERT_FALSE(timeline.notes().empty()) << cut;
    EXPECT_TRUE(timeline.notes(0).data_lost()) << cut;
  }
}

TEST(Json, LendsACutFileTheOthersBaseTime) {
  const std::string whole = Trace({X("update_actor", 5, 9), X("op", 9, 10)}, 1);
  const v1::Timeline timeline =
      Load({whole.substr(0, whole.find("\"op")), Trace({X("update_actor", 6, 9)})});
  EXPECT_EQ(timeline.ranks(1).tasks(0).start_ns(), kBase + 5 * kMs);
  EXPECT_THAT(Notes(timeline), ElementsAre(HasSubstr("cut off"), HasSubstr("was given that")));
}

TEST(Json, SaysWhatItSkipsAndGoesOn) {
  const size_t place = Around("@").find('@');
  for (const std::string& damage :
       {std::string("garbage"), std::string(R"({"ph": "X", "name": "aten::li)"),
        std::string(R"({"name": "a", "args": {"unclosed": 1)"), std::string(100'000, '['),
        X("op", 1, 2, "\"a\": " + std::string(99, '[') + std::string(99, ']')),
        X(std::string(kMaxEventBytes, 'a'), 1, 2)}) {
    const v1::Timeline timeline = Load({Around(damage)});
    EXPECT_EQ(Tasks(timeline), kBoth) << damage.substr(0, 99);
    EXPECT_THAT(Notes(timeline),
                ElementsAre(HasSubstr(absl::StrCat("lost byte ", place, ": skipped up to byte "))));
  }
}

TEST(Json, NoticesAHoleWhereverItFalls) {
  const std::string trace = Around(absl::StrJoin(Events(9, X("op", 1, 2, R"("a": "b")")), ","));
  const size_t first = trace.find("\"op");
  for (size_t at = first; at < first + 100; ++at) {
    for (const size_t size : {276, 512}) {
      const v1::Timeline timeline = Load({std::string(trace).replace(at, size, size, '\0')});
      EXPECT_EQ(Tasks(timeline), kBoth) << at;
      EXPECT_THAT(Notes(timeline), testing::Contains(HasSubstr("lost byte"))) << at;
    }
  }
}

TEST(Json, FindsTheBaseTimeAfterADamagedLastEvent) {
  const v1::Timeline timeline = Load({Trace({X("update_actor", 0, 1), "{\"ph\": oh no"})});
  EXPECT_EQ(timeline.min_time_ns(), kBase);
}

TEST(Json, DoesNotMindWhereItsWindowEnds) {
  const std::string trace =
      Around(X(R"(a "b" \)", 11, 12, R"("pad": ")" + std::string(5000, 'p') + "\""));
  const size_t list = trace.find("[\n") + 1;
  for (size_t shift = 0; shift < 300; ++shift) {
    const std::string padded = std::string(trace).insert(list, (256 << 10) - 5350 + shift, ' ');
    const v1::Timeline timeline = Load({padded});
    ASSERT_EQ(Tasks(timeline), kBoth) << shift;
    ASSERT_THAT(Notes(timeline), ElementsAre(HasSubstr("read 1 event of invalid JSON"))) << shift;
  }
}

TEST(Json, SkipsAbsurdTimesAndPairsEdges) {
  const v1::Timeline timeline = Load({Trace({
      R"({"ph": "B", "name": "update_actor", "pid": "a", "tid": "b", "ts": 1000})",
      R"({"ph": "X", "name": "op", "ts": 1e18, "dur": 1})",
      R"({"ph": "X", "name": "op", "ts": 1, "dur": -1})",
      R"({"ph": "E", "pid": "a", "tid": "b", "ts": 4000})",
      R"({"ph": "B", "name": "update_actor", "pid": "a", "tid": "b", "ts": 5000})",
  })});
  EXPECT_EQ(Tasks(timeline), "update_actor:1-4");
  EXPECT_THAT(Notes(timeline), ElementsAre(HasSubstr("2 events without a sound time"),
                                           HasSubstr("1 span still open")));
}

TEST(Json, SkipsStrayTimes) {
  constexpr int64_t kDay = 86'400'000'000;
  const auto event = [](const char* name, int64_t start, int64_t duration) {
    return absl::StrFormat(R"({"ph": "X", "name": "%s", "pid": 7, "tid": 1, "ts": %d, "dur": %d})",
                           name, start, duration);
  };
  const Events sound = {event("aten::mm", kDay, 10), event("aten::mm", kDay + 10, 10),
                        event("gemm", kDay + 20, 10)};
  const v1::Timeline clean = Load({Trace(sound)});
  for (const std::string& stray : {event("gemm", 0, 5), event("gemm", 9 * kDay, 5),
                                   event("gemm", 0, kDay), event("gemm", kDay + 90'000'000, 5),
                                   event("aten::mm", kDay, kDay), event("update_actor", 0, 5)}) {
    for (size_t place = 0; place <= sound.size(); ++place) {
      Events events = sound;
      events.insert(events.begin() + place, stray);
      const v1::Timeline timeline = Load({Trace(events)});
      EXPECT_EQ(timeline.ranks(0).DebugString(), clean.ranks(0).DebugString()) << stray;
      EXPECT_EQ(timeline.min_time_ns(), clean.min_time_ns()) << stray;
      EXPECT_EQ(timeline.max_time_ns(), clean.max_time_ns()) << stray;
      EXPECT_THAT(Notes(timeline), testing::Contains(HasSubstr("1 span with a stray time")));
    }
  }
  for (const Events& more :
       {Events{event("update_actor", kDay, kDay)}, Events{event("waiting", kDay, 600'000'000)},
        Events{event("update_actor", kDay + 600'000'000, 5)}, Events(3, event("gemm", 0, 5))}) {
    Events events = sound;
    events.insert(events.end(), more.begin(), more.end());
    EXPECT_EQ(Load({Trace(events)}).spans(), events.size()) << more[0];
  }
}

TEST(Json, LeavesOutTheCardsCopies) {
  const v1::Timeline timeline = Load({Trace({
      X("update_actor", 0, 5),
      absl::StrReplaceAll(X("update_actor", 4, 9),
                          {{"{\"ph", R"({"cat": "gpu_user_annotation", "ph)"}}),
      X("update_actor", 6, 12, "", 1, /*pid=*/0),
      R"({"ph": "M", "name": "process_labels", "pid": 0, "args": {"labels": "NPU 0"}})",
  })});
  EXPECT_EQ(timeline.ranks_size(), 1);
  EXPECT_EQ(Tasks(timeline), "update_actor:0-5");
  EXPECT_EQ(timeline.max_time_ns(), kBase + 12 * kMs);
}

TEST(Json, StopsAtTooManyThreads) {
  Events events;
  for (size_t tid = 0; tid < kMaxThreads + 9; ++tid) events.push_back(X("aten::mm", 0, 1, "", tid));
  const v1::Timeline timeline = Load({Trace(events)});
  EXPECT_THAT(Notes(timeline), testing::Contains(HasSubstr("skipped the rest: one file")));
  EXPECT_TRUE(timeline.ranks(0).cut_off());
}

TEST(Json, GivesASoundTimelineHoweverItIsMangled) {
  const std::string trace =
      Trace({X("update_actor", 0, 50), X(kFsdpForward, 1, 4), X("aten::mm", 2, 3), Node(5, 9, 7),
             X("micro_batch1", 10, 30), X("TransformerLayer", 11, 12), Node(20, 29, 9)});
  constexpr absl::string_view kBytes = "{}[]\":,\\ -.e09";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (int turn = 0; turn < 1000; ++turn) {
    std::string mangled = trace;
    for (int edit = 0; edit < 4; ++edit) {
      const size_t at = random() % mangled.size();
      const size_t erased = random() % 3;
      mangled.replace(at, erased, 1, kBytes[random() % kBytes.size()]);
    }
    const v1::Timeline timeline = Load({mangled});
    ASSERT_TRUE(timeline.files() == 1 || !timeline.notes().empty()) << mangled;
    for (const v1::Timeline::Rank& rank : timeline.ranks()) {
      int64_t earliest = timeline.min_time_ns();
      for (const v1::MicroBatch& batch : rank.micro_batches()) {
        ASSERT_GE(batch.start_ns(), std::exchange(earliest, batch.start_ns())) << mangled;
        ASSERT_LE(batch.start_ns() + batch.duration_ns(), timeline.max_time_ns()) << mangled;
      }
    }
  }
}

}  // namespace
}  // namespace coord::trace
