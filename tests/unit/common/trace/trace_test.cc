// All input here is made up. Real traces are read in tests/e2e/test_timeline.py.
#include <algorithm>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/trace/json_cursor.h"
#include "common/trace/readers.h"
#include "common/trace/reduce.h"
#include "common/trace/timeline.h"
#include "tests/unit/support/support.h"

namespace coord::trace {
namespace {

using test::Failure;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Events = std::vector<std::string>;

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kBase = 217 * 7'889'238'000'000'000;
constexpr char kNode[] = "autograd::engine::evaluate_function: MmBackward0";
constexpr char kFsdpForward[] = "FullyShardedDataParallel.forward";

// Times are in milliseconds, and `name` goes in as it is.
std::string X(absl::string_view name, int start, int end, absl::string_view args = "", int tid = 1,
              int pid = 7) {
  return absl::StrFormat(
      R"({"ph": "X", "name": "%s", "pid": %d, "tid": %d, "ts": %d, "dur": %d, "args": {%s}})", name,
      pid, tid, start * 1000, (end - start) * 1000, args);
}

std::string Node(int start, int end, int sequence = -1) {
  return X(kNode, start, end, absl::StrCat(R"("Sequence number": )", sequence), /*tid=*/2);
}

// As PyTorch wrote it until 2025, with the base time last.
std::string Trace(const Events& events, int rank = 0) {
  return absl::StrCat(R"({"distributedInfo": {"groups": [{"rank": 9}], "rank": )", rank,
                      "},\n\"traceEvents\": [\n", absl::StrJoin(events, ",\n"),
                      "\n], \"baseTimeNanoseconds\": ", kBase, "}");
}

v1::Timeline Load(const std::vector<std::string>& traces, const v1::MarkerTables& markers = {}) {
  std::vector<HostTraces> hosts;
  for (const std::string& trace : traces) {
    hosts.push_back({.traces = ReduceJson(trace, markers)});
    for (auto& file : *hosts.back().traces.mutable_files()) {
      file.set_path(absl::StrCat("file", hosts.size()));
    }
  }
  return BuildTimeline(std::move(hosts));
}

template <typename Timed>
std::string Range(const Timed& timed) {
  const int64_t start = timed.start_ns() % kBase;
  return absl::StrCat(start / kMs, "-", (start + timed.duration_ns()) / kMs);
}

// "name:0-9 ...", with a '?' where the micro-batches may be merged.
std::string Tasks(const v1::Timeline& timeline, int row = 0) {
  if (row >= timeline.ranks_size()) return "no such row";
  return absl::StrJoin(timeline.ranks(row).tasks(), " ", [](std::string* out, const auto& task) {
    absl::StrAppend(out, task.name(), ":", Range(task), task.micro_batches_merged() ? "?" : "");
  });
}

// "F0-2 B2-5 ...", and " ?" if they may be merged.
std::string PassesOf(Events events, const v1::MarkerTables& markers = {}) {
  const v1::Timeline timeline = Load({Trace(events)}, markers);
  std::vector<std::string> words;
  for (const v1::MicroBatch& batch : timeline.ranks(0).micro_batches()) {
    words.push_back((batch.kind() == v1::MicroBatch::FORWARD ? "F" : "B") + Range(batch));
  }
  if (!timeline.notes().empty()) {
    EXPECT_THAT(timeline.notes(0).message(), HasSubstr("cannot all be told apart"));
    words.emplace_back("?");
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (int turn = 0; turn < 5; ++turn) {
    std::ranges::shuffle(events, random);
    EXPECT_EQ(Load({Trace(events)}, markers).DebugString(), timeline.DebugString()) << "shuffled";
  }
  return absl::StrJoin(words, " ");
}

std::vector<std::string> Notes(const v1::Timeline& timeline) {
  std::vector<std::string> notes;
  for (const v1::TraceNote& note : timeline.notes()) {
    notes.push_back(
        absl::StrCat(note.data_lost() ? "lost " : "", note.place(), ": ", note.message()));
  }
  return notes;
}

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

TEST(Passes, IgnoreWhatIsNestedOrRecomputed) {
  EXPECT_EQ(
      PassesOf({X(kFsdpForward, 0, 4), X(kFsdpForward, 1, 2), Node(5, 6), Node(7, 12),
                X(kFsdpForward, 8, 9, "", 2), Node(10, 11), X(kFsdpForward, 13, 14), Node(15, 16)}),
      "F0-4 B5-12 F13-14 B15-16");
}

TEST(Passes, OfFsdp2NeedNoHookOnTheRoot) {
  EXPECT_EQ(PassesOf({X("FSDP::root_pre_forward", 0, 1), X("FSDP::post_forward (a)", 2, 3),
                      X("FSDP::post_forward (b)", 4, 5), Node(6, 9),
                      X("FSDP::post_forward (b)", 7, 8, "", 2),
                      X("FSDP::root_post_backward_callback", 9, 11, "", 2)}),
            "F0-5 B6-11");
}

TEST(Passes, ComeFromMicroBatchMarkersAlone) {
  EXPECT_EQ(PassesOf({X("micro_batch0", 0, 9), Node(4, 8), X("micro_batch1", 10, 19),
                      X("micro_batch_size", 20, 21)}),
            "F0-4 B4-8 F10-19 ?");
}

TEST(Passes, BackToBackArePartedBySequenceNumbers) {
  const auto gpipe = [](int a, int b, int c, int d) {
    return PassesOf({X(kFsdpForward, 0, 1), X(kFsdpForward, 2, 3), Node(4, 5, a), Node(5, 6, b),
                     Node(6, 7, c), Node(7, 8, d)});
  };
  EXPECT_EQ(gpipe(11, 10, 13, 12), "F0-1 F2-3 B4-6 B6-8");
  EXPECT_EQ(gpipe(13, 12, 11, 10), "F0-1 F2-3 B4-8");  // One loss from two forwards.
  EXPECT_EQ(gpipe(-1, -1, -1, -1), "F0-1 F2-3 B4-8 ?");
}

TEST(Passes, AreInferredFromOperators) {
  EXPECT_EQ(PassesOf({X("aten::randn", 0, 1), X("c10d::recv_", 1, 2), X("aten::foo", 3, 6),
                      X("aten::mm", 4, 5), X("aten::relu", 6, 7), X("aten::detach", 9, 10),
                      X("c10d::send", 10, 11), X("aten::mm", 11, 12, "", /*tid=*/3), Node(12, 14),
                      X("Optimizer.step#Muon.step", 15, 19), X("aten::mm", 16, 17)}),
            "F3-7 B12-14");
  EXPECT_EQ(PassesOf({X("compute_log_prob", 0, 9), X("aten::mm", 1, 2), X("aten::mm", 5, 6)}),
            "F1-6 ?");
  EXPECT_EQ(PassesOf({X("generate_sequences", 0, 9), X("aten::mm", 1, 2)}), "");
}

// No real trace with Megatron's markers is public.
Events MadeUpMegatron(const std::string& order, const std::vector<int>& layers) {
  Events events = {X("update_actor", 0, 100)};
  int time = 0;
  size_t forwards = 0;
  size_t backwards = 0;
  for (const char kind : order) {
    const int count = layers[kind == 'F' ? forwards++ : backwards++];
    if (kind == 'F') events.push_back(X("TransformerBlock", time, time + count));
    for (int layer = 0; layer < count; ++layer, ++time) {
      events.push_back(X("TransformerLayer", time, time + 1, "", kind == 'F' ? 1 : 2));
    }
  }
  return events;
}

TEST(Passes, OfMadeUpMegatronTakeTheirForwardsLayers) {
  EXPECT_EQ(PassesOf(MadeUpMegatron("FFBFBB", {2, 3, 1})), "F0-2 F2-5 B5-7 F7-8 B8-11 B11-12");
  EXPECT_EQ(Load({Trace(MadeUpMegatron("F", {1}))}).backend(), "Megatron");
  Events partly_recomputed = MadeUpMegatron("FB", {3});
  partly_recomputed.pop_back();
  EXPECT_EQ(PassesOf(partly_recomputed), "F0-3 B3-5 ?");
  partly_recomputed.push_back(Node(3, 9));
  EXPECT_EQ(PassesOf(partly_recomputed), "F0-3 B3-9");
}

TEST(Markers, ComeFromMindStudiosConfig) {
  v1::MarkerTables markers;
  ASSERT_EQ(Failure(ParseMarkerFile(R"({"config": [{"framework": "mine", "algorithm": "GRPO",
      "tasks": [{"roleName": "Policy", "taskName": "update_actor", "microBatches": [
        {"name": "TransformerBlock", "type": "FP"}, {"name": "TransformerLayer", "type": "BP"}]}]}]})",
                                    markers)),
            "OK");
  const Events events = MadeUpMegatron("FFBB", {2, 2});
  EXPECT_EQ(PassesOf(events, markers), "F0-2 F2-4 B4-6 B6-8");
  const v1::Timeline timeline = Load({Trace(events)}, markers);
  EXPECT_EQ(timeline.framework(), "mine");
  EXPECT_THAT(timeline.stage_types(), ElementsAre("Policy"));
}

TEST(Markers, ComeFromOurOwnForm) {
  v1::MarkerTables markers;
  ASSERT_EQ(Failure(ParseMarkerFile(R"({"tables": [{"forward": ["fwd*"], "backward": ["bwd"],
      "stages": [{"name": "learn_*", "stage_type": "Actor"}]}]})",
                                    markers)),
            "OK");
  const Events events = {X("learn_7", 0, 9), X("fwd 1", 1, 2), X("bwd", 3, 4), X("bwd", 4, 5)};
  EXPECT_EQ(Tasks(Load({Trace(events)}, markers)), "learn:0-9");
  EXPECT_EQ(PassesOf(events, markers), "F1-2 B3-4 B4-5");
}

TEST(Markers, AreRefusedWithTheReason) {
  for (const auto& [json, reason] : std::vector<std::pair<const char*, const char*>>{
           {"{}", "neither"},
           {"tables: []", "not a marker file"},
           {R"({"tables": [{"forwards": ["f"]}]})", "forwards"},
           {R"({"tables": [{"forward": ["*"]}]})", "needs a name"},
           {R"({"tables": [{"stages": [{"name": "s"}]}]})", "'s' has no stage type"},
           {R"({"config": [{"tasks": [{"microBatches": [{"type": "XP"}]}]}]})", "not FP or BP"}}) {
    v1::MarkerTables markers;
    EXPECT_THAT(Failure(ParseMarkerFile(json, markers)), HasSubstr(reason));
  }
}

TEST(Rows, HoldTheOutermostStages) {
  EXPECT_EQ(Tasks(Load({Trace({X("ProfilerStep#1", 0, 20), X("update_actor", 1, 9),
                               X("train_batch", 2, 4), X("reward", 10, 12)})})),
            "update_actor:1-9");
}

TEST(Rows, JoinARanksFilesUnlessTheyRunAtOnce) {
  const std::string update = Trace({X("update_actor", 10, 20)}, 10);
  const v1::Timeline timeline =
      Load({update, Trace({X("compute_log_prob", 0, 9)}, 10), update,
            Trace({X("update_critic", 12, 18)}, 10), Trace({X("update_actor", 10, 20)}, 2)});
  ASSERT_EQ(timeline.ranks_size(), 3);
  EXPECT_EQ(timeline.ranks(0).label(), "rank 2");
  EXPECT_EQ(Tasks(timeline, 1), "compute_log_prob:0-9 update_actor:10-20");
  EXPECT_EQ(timeline.ranks(2).label(), "rank 10 (2)");
  EXPECT_THAT(Notes(timeline), ElementsAre(": skipped: it repeats file1"));
}

TEST(Rows, ComeFromEachProcessOfAMergedFile) {
  const v1::Timeline timeline = Load(
      {Trace({X("update_actor", 0, 1, "", 1, 100), X("update_actor", 0, 2, "", 1, 200),
              R"({"ph": "M", "name": "process_name", "pid": 200, "args": {"name": "Rank 5"}})"})});
  ASSERT_EQ(timeline.ranks_size(), 2);
  EXPECT_EQ(timeline.ranks(0).rank(), 5);
  EXPECT_EQ(timeline.ranks(1).rank(), -1);
  EXPECT_EQ(timeline.ranks(1).label(), "pid 100");
}

TEST(Rows, GoByHostWithItsClockSetRight) {
  const auto host = [](const char* name, int rank, int64_t offset) {
    HostTraces traces = {name, offset, ReduceJson(Trace({X("update_actor", 5, 9)}, rank))};
    traces.traces.mutable_files(0)->set_path(absl::StrCat("/shared/", rank));
    traces.traces.mutable_files(0)->set_host(rank == 0 ? "n10.example" : "");
    return traces;
  };
  const v1::Timeline timeline =
      BuildTimeline({host("n9", 0, 0), host("n10", 0, 2 * kMs), host("n9", 1, 0)});
  ASSERT_EQ(timeline.ranks_size(), 2);
  EXPECT_EQ(timeline.ranks(1).host(), "n10");
  EXPECT_EQ(Tasks(timeline, 0), "update_actor:5-9");
  EXPECT_EQ(Tasks(timeline, 1), "update_actor:3-7");
}

// Each rank has one task of generation at each of its pairs of times.
v1::Timeline Generation(const std::vector<std::vector<std::pair<int, int>>>& ranks) {
  std::vector<std::string> traces;
  for (const auto& times : ranks) {
    Events events = {X("recording", 0, 1000)};
    for (const auto& [start, end] : times) events.push_back(X("generate_sequences", start, end));
    traces.push_back(Trace(events, static_cast<int>(traces.size())));
  }
  return Load(traces);
}

TEST(Analysis, NamesTheStragglerAndItsCost) {
  const v1::Timeline timeline =
      Generation({{{0, 10}, {50, 60}}, {{0, 40}, {50, 100}}, {{0, 20}, {50, 60}}});
  const v1::Timeline::Stage& stage = timeline.stages(0);
  EXPECT_EQ(stage.runs(), 2);
  EXPECT_EQ(stage.wall_ns(), 90 * kMs);
  EXPECT_EQ(stage.mean_ns(), 140 * kMs / 6);
  EXPECT_DOUBLE_EQ(stage.share(), 0.9);
  EXPECT_EQ(stage.straggler().rank(), 1);
  EXPECT_EQ(stage.straggler().runs(), 2);
  EXPECT_EQ(stage.straggler().cost_ns(), (30 + 20 + 40 + 40) * kMs);
  EXPECT_DOUBLE_EQ(timeline.ranks(0).idle_share(), 0.8);
}

TEST(Analysis, BlamesNoRankThatOnlyWaitsOrIsLate) {
  EXPECT_FALSE(Generation({{{0, 100}}, {{60, 100}}}).stages(0).has_straggler());
  EXPECT_FALSE(Generation({{{0, 100}}, {{300, 400}}}).stages(0).has_straggler());
  EXPECT_FALSE(Generation({{{0, 100}}, {{0, 104}}}).stages(0).has_straggler());
}

TEST(Analysis, PairsRunsByTimeIfARankMissesOne) {
  const v1::Timeline timeline = Generation({{{0, 10}, {50, 90}}, {{50, 60}}});
  EXPECT_EQ(timeline.stages(0).straggler().rank(), 0);
  EXPECT_EQ(timeline.stages(0).straggler().cost_ns(), 30 * kMs);
}

TEST(Analysis, BlamesThePipelineStageThatWorksMost) {
  const auto stage = [](int rank, int end, std::vector<int> t) {
    return Trace({X("update_actor", 0, end), X("forward-compute", t[0], t[1]),
                  X("backward-compute", t[2], t[3]), X("backward-compute", t[3], t[4])},
                 rank);
  };
  const v1::Timeline timeline =
      Load({stage(0, 100, {0, 10, 90, 95, 100}), stage(1, 90, {10, 40, 40, 60, 90})});
  EXPECT_EQ(timeline.stages(0).straggler().rank(), 1);
  EXPECT_EQ(timeline.ranks(0).bubble_ns(), 80 * kMs);
  EXPECT_DOUBLE_EQ(timeline.ranks(0).bubble_share(), 0.8);
}

// A trace that ends within the event after `events`.
std::string CutTrace(Events events, int rank) {
  events.emplace_back("{@");
  const std::string trace = Trace(events, rank);
  return trace.substr(0, trace.find('@'));
}

TEST(Analysis, MeasuresACutRankOnlyAsFarAsItsTraceGoes) {
  // One thread after the other, so that a cut may take backwards from between forwards.
  const Events events = {X("update_actor", 0, 40),
                         X("forward-compute", 0, 10),
                         X("forward-compute", 20, 30),
                         X("backward-compute", 10, 20, "", 2),
                         X("backward-compute", 30, 40, "", 2),
                         X("compute_values", 40, 90)};
  for (size_t kept = 1; kept < events.size(); ++kept) {
    const v1::Timeline timeline =
        Load({Trace(events), CutTrace({events.begin(), events.begin() + kept}, 1)});
    EXPECT_FALSE(timeline.ranks(0).cut_off());
    EXPECT_TRUE(timeline.ranks(1).cut_off());
    EXPECT_EQ(timeline.ranks(1).label(), "rank 1");
    EXPECT_EQ(timeline.ranks(1).idle_ns(), 0) << kept;
    EXPECT_EQ(timeline.ranks(1).bubble_ns(), 0) << kept;
  }
  // The markers of its tasks may be among what is lost.
  const Events taskless = {X("gemm", 0, 1), X("forward-compute", 20, 30)};
  EXPECT_EQ(Load({Trace(events), CutTrace(taskless, 1)}).ranks(1).idle_ns(), 0);
}

TEST(Analysis, CountsIdleTimeAgainFromTheFileAfterACutOne) {
  const v1::Timeline timeline =
      Load({Trace({X("update_actor", 0, 100)}), CutTrace({X("compute_values", 10, 20)}, 1),
            Trace({X("compute_log_prob", 80, 90)}, 1)});
  EXPECT_EQ(timeline.ranks(1).idle_ns(), 20 * kMs);
  EXPECT_DOUBLE_EQ(timeline.ranks(1).idle_share(), 0.5);
}

TEST(Analysis, BlamesNoRankForWhatACutLost) {
  const Events events = {X("update_actor", 0, 40), X("forward-compute", 0, 10),
                         X("forward-compute", 10, 20), X("backward-compute", 20, 30),
                         X("backward-compute", 30, 40)};
  const v1::Timeline timeline =
      Load({Trace(events), CutTrace({events.begin(), events.end() - 1}, 1)});
  EXPECT_FALSE(timeline.stages(0).has_straggler());
  const v1::Timeline marked = Load(
      {Trace({X("generate_sequences", 0, 10)}), CutTrace({X("generate_sequences", 0, 40)}, 1)});
  EXPECT_EQ(marked.stages(0).straggler().rank(), 1);
}

TEST(Analysis, CountsTheDriverOnlyWhereNoWorkerMarksAStage) {
  const v1::Timeline timeline =
      Load({Trace({X("gen", 0, 40), X("old_log_prob", 40, 50), X("update_actor", 50, 99)}, -1),
            Trace({X("compute_log_prob", 41, 49), X("update_actor", 51, 70)})});
  EXPECT_EQ(timeline.ranks(1).label(), "driver");
  ASSERT_EQ(timeline.stages_size(), 3);
  EXPECT_EQ(timeline.stages(0).name(), "gen");
  EXPECT_EQ(timeline.stages(2).ranks(), 1);
}

TEST(Analysis, LeavesOutTimeThatNoFileRecorded) {
  const v1::Timeline timeline =
      Load({Trace({X("update_actor", 0, 10)}), Trace({X("update_actor", 900, 910)})});
  EXPECT_EQ(timeline.ranks(0).idle_ns(), 0);
  EXPECT_DOUBLE_EQ(timeline.stages(0).share(), 1);
}

}  // namespace
}  // namespace coord::trace
