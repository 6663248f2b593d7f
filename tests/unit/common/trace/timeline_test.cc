#include <algorithm>
#include <random>

#include "absl/strings/str_replace.h"
#include "common/trace/markers.h"
#include "tests/unit/common/trace/made_up_traces.h"
#include "tests/unit/support/support.h"

namespace coord::trace {
namespace {

using test::Failure;
using testing::ElementsAre;
using testing::HasSubstr;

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

TEST(Markers, OfTheUserWinOverBuiltInNamesButNotOverTheirOwn) {
  const Markers markers(test::Proto<v1::MarkerTables>(R"(tables {
      stages { name: "compute_all" stage_type: "Actor" }
      forward: "compute_*" backward: "TransformerL*" })"));
  EXPECT_EQ(markers.Find("compute_values").role, Role::kForward);
  EXPECT_EQ(markers.Find("TransformerLayer").role, Role::kBackward);
  EXPECT_EQ(markers.Find("compute_all").role, Role::kStage);
  EXPECT_EQ(markers.Find("aten::ones_like").role, Role::kSeed);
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

TEST(Analysis, TakesOnlyRecordedTimeOffForEachCut) {
  const v1::Timeline timeline = Load(
      {Trace({X("update_actor", 0, 40)}), Trace({X("update_actor", 60, 100)}),
       CutTrace({X("compute_values", 70, 80)}, 1), CutTrace({X("compute_values", 10, 20)}, 1)});
  EXPECT_EQ(timeline.job_time_ns(), 80 * kMs);
  EXPECT_EQ(timeline.ranks(1).idle_ns(), 10 * kMs);
  EXPECT_DOUBLE_EQ(timeline.ranks(1).idle_share(), 1.0 / 3);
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
