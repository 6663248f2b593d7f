// The time that coordctl takes to draw what it has been sent, for more hosts than a test can start.
#include <benchmark/benchmark.h>

#include <cstdlib>

#include "coordctl/output/large_messages.h"
#include "coordctl/report/check_text.h"
#include "coordctl/report/topology.h"
#include "tests/unit/support/made_up_cluster.h"

namespace coord {
namespace {

// As after --level full: each pair of a host's 8 cards has a bandwidth, and each host has one with
// 32 others. One host in a hundred has a dead card.
struct MadeUpCheck {
  explicit MadeUpCheck(int64_t hosts) {
    for (int64_t i = 0; i < hosts; ++i) {
      v1::Topology& host = *cluster.add_nodes() = test::MadeUpHost();
      host.set_name(absl::StrCat("gpu", i));
      v1::HostCards& good = *report.add_good();
      good.set_node(host.name());
      for (const v1::Card& card : host.cards()) good.add_cards(card.index());
      for (const v1::Link& link : host.links()) {
        v1::HostCards& pair = *AddBandwidth().add_members();
        pair.set_node(host.name());
        for (const uint32_t card : {link.a(), link.b()}) pair.add_cards(card);
      }
      for (int64_t other = std::max<int64_t>(0, i - 16); other < i; ++other) {
        v1::CheckReport::Bandwidth& across = AddBandwidth();
        *across.add_members() = report.good(static_cast<int>(other));
        *across.add_members() = good;
      }
      if (i % 100 == 0) BlameLastCard(good);
    }
  }

  v1::CheckReport::Bandwidth& AddBandwidth() {
    v1::CheckReport::Bandwidth& bandwidth = *report.add_bandwidths();
    bandwidth.set_busbw(300 + report.bandwidths_size() % 1000 / 7.0);
    bandwidth.set_passed(true);
    return bandwidth;
  }

  void BlameLastCard(v1::HostCards& good) {
    v1::Finding& finding = *report.add_findings();
    finding.set_kind(v1::FINDING_KIND_CARD);
    finding.set_verdict(v1::VERDICT_DEAD);
    finding.add_nodes(good.node());
    v1::CardIdentity& card = *finding.add_cards();
    card.set_node(good.node());
    card.set_index(*good.cards().rbegin());
    good.mutable_cards()->RemoveLast();
  }

  v1::ClusterTopology cluster;
  v1::CheckReport report;
};

size_t JsonSize(const google::protobuf::Message& message) {
  size_t size = 0;
  const absl::Status status = cli::WriteJson(message, [&size](absl::string_view part) {
    size += part.size();
    return absl::OkStatus();
  });
  if (!status.ok()) std::abort();  // A failure would pass for speed.
  return size;
}

// `draw` returns the size of what it has made.
void Report(benchmark::State& state, size_t (*draw)(const MadeUpCheck&)) {
  const MadeUpCheck check(state.range(0));
  while (state.KeepRunning()) state.counters["bytes"] = static_cast<double>(draw(check));
}

void Sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(1'000)->Arg(10'000)->Unit(benchmark::kMillisecond);
}

size_t TopoText(const MadeUpCheck& made) { return TopologyText(made.cluster).size(); }
size_t TopoJson(const MadeUpCheck& made) { return JsonSize(made.cluster); }
size_t TopoPage(const MadeUpCheck& made) { return TopologyPage(made.cluster).size(); }
size_t FindingsText(const MadeUpCheck& made) { return CheckText(made.report).size(); }
size_t FindingsJson(const MadeUpCheck& made) { return JsonSize(made.report); }
size_t FindingsPage(const MadeUpCheck& made) {
  return TopologyPage(made.cluster, &made.report).size();
}

BENCHMARK_CAPTURE(Report, topo_text, TopoText)->Apply(Sizes);
BENCHMARK_CAPTURE(Report, topo_json, TopoJson)->Apply(Sizes);
BENCHMARK_CAPTURE(Report, topo_html, TopoPage)->Apply(Sizes);
BENCHMARK_CAPTURE(Report, check_text, FindingsText)->Apply(Sizes);
BENCHMARK_CAPTURE(Report, check_json, FindingsJson)->Apply(Sizes);
BENCHMARK_CAPTURE(Report, check_html, FindingsPage)->Apply(Sizes);

}  // namespace
}  // namespace coord
