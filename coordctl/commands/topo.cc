#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "absl/strings/strip.h"
#include "agent/discovery/discovery.h"
#include "common/health/problem.h"
#include "common/job/claims.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "coordctl/commands/command.h"
#include "coordctl/output/console.h"
#include "coordctl/output/report_file.h"
#include "coordctl/report/topology.h"
#include "coordctl/session/fetch_topology.h"

namespace coord::cli {
namespace {

absl::StatusOr<v1::ClusterTopology> ReadJson(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 1024 * kMiB));
  v1::ClusterTopology cluster;
  const auto status = google::protobuf::util::JsonStringToMessage(
      std::string(absl::StripPrefix(text, kByteOrderMark)), &cluster);
  if (status.ok()) return cluster;
  return absl::InvalidArgumentError(
      absl::StrCat(path, ": not the output of coordctl topo -o json: ", status.ToString()));
}

bool HasFault(const v1::Topology& host) {
  const auto is_faulty = [&](const v1::Card& card) {
    if (card.excluded().starts_with("quarantined")) return true;
    // Saved output has no graded problems, only the vendor's word and what is missing.
    if (!host.health().empty() || card.withheld()) return false;
    return card.health() == "Alarm" || card.health() == "Critical" ||
           (!card.unusable().empty() && !card.mig_enabled() &&
            card.unusable() != kClaimedByAnother);
  };
  return std::ranges::any_of(host.health(), IsFault) ||
         std::ranges::any_of(host.cards(), is_faulty);
}

class Topo : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    flags.Parsed("--hosts", "LIST", "Only these nodes", hosts_, ParseHostList);
    flags.Text("--html", "OUT", "Write a page that works offline", html_);
    context.DeclareFormat(flags);
    flags.Text("--hwloc", "FILE", "Read saved output: lstopo's XML", saved_.hwloc);
    Flags::Option& npu_smi =
        flags.Add("--npu-smi", "FILE...", "... npu-smi info, -l, -m, -t topo, -t board",
                  [this](const std::string& path) {
                    saved_.npu_smi.push_back(path);
                    return absl::OkStatus();
                  });
    npu_smi.repeatable = npu_smi.takes_several = true;
    flags.Text("--hccn-conf", "FILE", "... /etc/hccn.conf", saved_.hccn_conf);
    flags.Text("--lscpu", "FILE", "... lscpu", saved_.lscpu);
    flags.Text("--nvidia-smi", "FILE", "... nvidia-smi topo -m", saved_.nvidia_smi);
    flags.Text("--json", "FILE", "... coordctl topo -o json", json_);
  }

  absl::StatusOr<int> Run(Context& context) override {
    ASSIGN_OR_RETURN(const v1::ClusterTopology cluster, Load(context));
    RETURN_IF_ERROR(Show(cluster, context).status());
    return std::ranges::any_of(cluster.nodes(), HasFault) ? 1 : 0;
  }

 private:
  absl::StatusOr<int> Show(const v1::ClusterTopology& cluster, const Context& context) const {
    // The text says this itself.
    for (const v1::Topology& host : cluster.nodes()) {
      if (cluster.nodes_size() > 1 || (html_.empty() && !context.json)) break;
      for (const std::string& problem : host.problems()) Say(problem);
    }
    if (html_.empty()) return context.Report(cluster, [&] { return TopologyText(cluster); });
    RETURN_IF_ERROR(SaveReport(html_, TopologyPage(cluster)));
    return context.Report(cluster, [] { return ""; });
  }

  absl::StatusOr<v1::ClusterTopology> Load(Context& context) const {
    const bool saved =
        !saved_.npu_smi.empty() ||
        !(saved_.hwloc + saved_.hccn_conf + saved_.lscpu + saved_.nvidia_smi).empty();
    if (int{saved} + int{!json_.empty()} + int{!hosts_.empty()} > 1) {
      return absl::InvalidArgumentError(
          "give only one of --hosts, --json, and one host's saved output");
    }
    if (!json_.empty()) return ReadJson(json_);
    if (saved) {
      v1::ClusterTopology cluster;
      ASSIGN_OR_RETURN(*cluster.add_nodes(), ReadSavedTopology(saved_));
      return cluster;
    }
    RETURN_IF_ERROR(context.Connect({.hardware = Purpose::Hardware::kAll}));
    return FetchTopology(context.session, hosts_);
  }

  std::vector<std::string> hosts_;
  std::string html_;
  std::string json_;
  SavedOutput saved_;
};

}  // namespace

std::unique_ptr<Command> MakeTopo() { return std::make_unique<Topo>(); }

}  // namespace coord::cli
