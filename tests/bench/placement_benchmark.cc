#include <benchmark/benchmark.h>

#include "coordinator/placement/placement.h"
#include "tests/unit/support/made_up_cluster.h"

namespace coord {
namespace {

// Hosts have 8 cards and 96 CPUs, and there are 32 of them to a switch.
void Placement(benchmark::State& state, bool every_host, uint32_t ranks_per_node) {
  const int64_t hosts = state.range(0);
  test::MadeUpCluster cluster;
  for (int64_t i = 0; i < hosts; ++i)
    (*cluster.Add().mutable_labels())["switch"] = absl::StrCat(i / 32);
  v1::JobSpec spec;
  spec.set_nodes(every_host ? hosts : 2);
  spec.set_ranks_per_node(ranks_per_node);
  while (state.KeepRunning()) {
    if (!Place(spec, cluster.views).ok()) state.SkipWithError("the job does not fit");
  }
}

void Sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(1'000)
      ->Arg(10'000)
      ->Unit(benchmark::kMillisecond)
      ->Repetitions(5)
      ->DisplayAggregatesOnly();
}

BENCHMARK_CAPTURE(Placement, all_cards_of_every_host, true, 8)->Apply(Sizes);
BENCHMARK_CAPTURE(Placement, four_cards_of_every_host, true, 4)->Apply(Sizes);
BENCHMARK_CAPTURE(Placement, four_cards_of_two_hosts, false, 4)->Apply(Sizes);

}  // namespace
}  // namespace coord
