#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/hardware/hccn.h"
#include "common/os/file.h"
#include "common/ranktable/build.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/index_list.h"
#include "coord/v1/rank_table.pb.h"
#include "coordctl/commands/command.h"
#include "coordctl/output/console.h"
#include "coordctl/session/fetch_topology.h"
#include "coordinator/placement/addresses.h"
#include "coordinator/placement/table_match.h"

namespace coord::cli {
namespace {

constexpr int kExitFault = 1;

absl::StatusOr<v1::AscendFamily> ParseFamily(const std::string& text) {
  std::string name = absl::AsciiStrToUpper(text);
  if (name == "A2") name = "910B";
  if (name == "910C") name = "A3";
  v1::AscendFamily family = v1::ASCEND_FAMILY_UNKNOWN;
  (void)v1::AscendFamily_Parse("ASCEND_FAMILY_" + name, &family);
  if (family != v1::ASCEND_FAMILY_UNKNOWN) return family;
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not 910A, 910B, A3 or 310P"));
}

void DeclareFamily(Flags& flags, v1::AscendFamily& family) {
  flags.Parsed("--chip", "FAMILY", "Also apply the rules of 910A, 910B, A3 or 310P", family,
               ParseFamily);
}

std::string ListProblems(const ranktable::Problems& problems, absl::string_view file) {
  std::string text;
  const auto add = [&](const std::vector<ranktable::Problem>& listed, size_t count,
                       const std::string& kind) {
    for (const ranktable::Problem& problem : listed)
      absl::StrAppend(&text, problem.Describe(file, kind + ": "), "\n");
    if (count > listed.size())
      absl::StrAppend(&text, "and ", Count(count - listed.size(), "more " + kind), "\n");
  };
  add(problems.errors, problems.error_count, "error");
  add(problems.warnings, problems.warning_count, "warning");
  return text;
}

class Validate : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    flags.Text("FILE", "FILE", "A table in version 1.0 or 1.2, or in the group form", path_)
        .required = true;
    DeclareFamily(flags, setting_.family);
    context.DeclareFormat(flags);
    flags.SetFooter(
        "The exit status is 1 if the table is invalid. To check it against the cluster too:\n"
        "  coordctl launch --dry-run --rank-table FILE true");
  }

  absl::StatusOr<int> Run(Context& context) override {
    ASSIGN_OR_RETURN(const std::string text,
                     ReadFile(path_ == "-" ? "/dev/stdin" : path_, ranktable::kMaxTableBytes));
    ranktable::Problems problems;
    const ranktable::RankTable table = ranktable::Read(text, problems);
    ranktable::CheckRules(table, setting_, problems);
    const v1::RankTableReport report = MakeReport(table, problems);
    RETURN_IF_ERROR(
        context.Report(report, [&] { return ListProblems(problems, path_) + Verdict(report); })
            .status());
    return report.valid() ? 0 : kExitFault;
  }

 private:
  v1::RankTableReport MakeReport(const ranktable::RankTable& table,
                                 const ranktable::Problems& problems) const {
    const auto copy = [](const ranktable::Problem& from, v1::RankTableReport::Problem& to) {
      to.set_line(from.position.line);
      to.set_column(from.position.column);
      to.set_message(from.message);
    };
    v1::RankTableReport report;
    report.set_file(Printable(path_));
    report.set_valid(problems.errors.empty());
    report.set_form(std::string(ranktable::FormName(table.form)));
    report.set_servers(table.servers.size());
    report.set_devices(table.device_count());
    report.set_super_pods(table.super_pods.size());
    report.set_error_count(problems.error_count);
    report.set_warning_count(problems.warning_count);
    for (const ranktable::Problem& error : problems.errors) copy(error, *report.add_errors());
    for (const ranktable::Problem& warning : problems.warnings)
      copy(warning, *report.add_warnings());
    return report;
  }

  static std::string Verdict(const v1::RankTableReport& report) {
    if (!report.valid())
      return absl::StrCat(report.file(), ": invalid: ", Count(report.error_count(), "error"), "\n");
    return absl::StrCat(
        report.file(), ": valid: ", report.form() == "group" ? "the group form" : "version ",
        report.form() == "group" ? "" : report.form(), ", ", Count(report.devices(), "device"),
        " on ", Count(report.servers(), "server"),
        report.super_pods() == 0 ? "" : " in " + Count(report.super_pods(), "super pod"), "\n");
  }

  std::string path_;
  ranktable::Setting setting_;
};

// "n1=FILE", or only a file: n1.conf is named n1, and an hccn.conf goes by its path.
absl::StatusOr<v1::Topology> ReadSavedHost(const std::string& word, v1::AscendFamily family) {
  v1::Topology host;
  std::string path = word;
  if (const size_t equals = word.find('=');
      equals != std::string::npos && !absl::StrContains(word.substr(0, equals), '/')) {
    host.set_name(word.substr(0, equals));
    RETURN_IF_ERROR(CheckNodeName(host.name()));
    path = word.substr(equals + 1);
  } else {
    const absl::string_view stem =
        absl::StripSuffix(absl::string_view(word).substr(word.rfind('/') + 1), ".conf");
    host.set_name(Printable(stem == "hccn" ? word : stem));
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMiB));
  const absl::StatusOr<std::map<uint32_t, DevicePort>> ports = ParseHccnPorts(text);
  RETURN_IF_ERROR(WithContext(ports.status(), path));
  if (ports->empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": it has no address_N line; device IPs are set with hccn_tool"));
  }
  for (const auto& [id, port] : *ports) {
    v1::Card& card = *host.add_cards();
    card.set_index(id);
    card.set_vendor(v1::VENDOR_ASCEND);
    card.mutable_ascend()->set_family(family);
    card.mutable_ascend()->set_device_ip(port.address);
    if (port.tls_enabled) card.mutable_ascend()->set_tls_enabled(*port.tls_enabled);
  }
  return host;
}

// Otherwise the order stays as it is.
void KeepSuperPodsTogether(std::vector<ranktable::Host>& hosts) {
  const auto pod_of = [](const ranktable::Host& host) {
    return host.cards[0]->ascend().super_pod_id();
  };
  absl::flat_hash_map<uint32_t, size_t> order;
  for (const ranktable::Host& host : hosts) order.try_emplace(pod_of(host), order.size());
  std::ranges::stable_sort(hosts, {}, [&](const auto& host) { return order.at(pod_of(host)); });
}

class Generate : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    flags.Parsed("--hosts", "LIST", "These nodes, in this order (default: all Ascend nodes)",
                 names_, ParseHostList);
    flags.Parsed("--cards", "LIST", "Only these physical ids on each host", cards_, ParseIndexList);
    flags.Text("--interface", "NAME|CIDR", "The network of the hosts' own addresses", interface_);
    Flags::Option& saved = flags.Add("--hccn-conf", "[NAME=]FILE...",
                                     "Read each host's saved /etc/hccn.conf, in rank order",
                                     [this](const std::string& word) {
                                       saved_.push_back(word);
                                       return absl::OkStatus();
                                     });
    saved.repeatable = saved.takes_several = true;
    DeclareFamily(flags, setting_.family);
    context.DeclareFormat(flags);
    flags.SetFooter(
        "The table goes to standard output. The exit status is 1, and there is no table, if HCCL\n"
        "could not join these cards.\n\n"
        "Examples:\n"
        "  coordctl ranktable generate --hosts 'npu[01-08]' > table.json\n"
        "  coordctl ranktable generate --hccn-conf 10.0.0.1=a/hccn.conf 10.0.0.2=b/hccn.conf");
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(saved_.empty() ? AskCluster(context) : ReadSaved());
    ranktable::Problems problems;
    const std::vector<ranktable::Host> hosts = ChooseCards(problems);
    ranktable::RankTable table;
    if (problems.errors.empty()) {
      setting_.family = hosts[0].cards[0]->ascend().family();
      table = ranktable::Build(hosts, setting_, problems);
    }
    if (const std::string remarks = ListProblems(problems, ""); !remarks.empty())
      Say(absl::StripSuffix(remarks, "\n"));
    if (!problems.errors.empty()) return kExitFault;
    RETURN_IF_ERROR(Print(ranktable::Format(table)));
    return 0;
  }

 private:
  absl::Status ReadSaved() {
    if (!names_.empty() || !interface_.empty()) {
      return absl::InvalidArgumentError(
          "--hosts and --interface are for a live cluster; name a saved host as NAME=FILE");
    }
    for (const std::string& word : saved_) {
      ASSIGN_OR_RETURN(topologies_.emplace_back(), ReadSavedHost(word, setting_.family));
    }
    addresses_.resize(topologies_.size());
    return absl::OkStatus();
  }

  absl::Status AskCluster(Context& context) {
    if (setting_.family != v1::ASCEND_FAMILY_UNKNOWN)
      return absl::InvalidArgumentError("--chip is for --hccn-conf; live cards say what they are");
    RETURN_IF_ERROR(context.Connect({.hardware = Purpose::Hardware::kAll}));
    ASSIGN_OR_RETURN(v1::ClusterTopology cluster, FetchTopology(context.session, names_));
    ASSIGN_OR_RETURN(const v1::NodeList list, context.session.Call(rpc::kListNodes, {}));
    absl::flat_hash_map<std::string, const v1::Node*> nodes;
    absl::flat_hash_map<std::string, v1::Topology*> hardware;
    for (const v1::Node& node : list.nodes()) nodes[node.name()] = &node;
    for (v1::Topology& topology : *cluster.mutable_nodes()) hardware[topology.name()] = &topology;

    std::vector<std::string> names = names_;
    if (names.empty()) {
      for (const v1::Node& node : list.nodes()) names.push_back(node.name());
    }
    std::vector<const v1::Node*> chosen;
    for (const std::string& name : names) {
      // Leaving such a node out would make the table smaller than the user expects.
      if (!nodes.contains(name) || nodes[name]->state() != v1::NODE_STATE_READY ||
          !hardware.contains(name)) {
        return absl::FailedPreconditionError(absl::StrCat(
            name, " is not ready, so its cards are not known; choose other nodes with --hosts"));
      }
      if (names_.empty() && AscendCards(*hardware[name]).empty()) continue;
      chosen.push_back(nodes[name]);
      topologies_.push_back(std::move(*hardware[name]));
    }
    if (chosen.empty()) {
      return absl::FailedPreconditionError(
          "no node has Ascend cards; to work from saved files, give --hccn-conf");
    }
    ASSIGN_OR_RETURN(addresses_, ChooseAddresses(chosen, interface_));
    return absl::OkStatus();
  }

  std::vector<ranktable::Host> ChooseCards(ranktable::Problems& problems) const {
    std::vector<ranktable::Host> hosts;
    for (size_t i = 0; i < topologies_.size(); ++i) {
      const std::string& name = topologies_[i].name();
      ranktable::Host& host = hosts.emplace_back(ranktable::Host{name, addresses_[i].address()});
      IndexList present;
      for (const v1::Card* card : AscendCards(topologies_[i])) {
        present.push_back(card->index());
        if (!cards_.empty() && !std::ranges::binary_search(cards_, card->index())) continue;
        host.cards.push_back(card);
        if (!card->unusable().empty())
          problems.Error({}, name, " card ", card->index(), " is unusable: ", card->unusable());
      }
      if (present.empty()) {
        problems.Error({}, name, " has no Ascend cards");
      } else if (host.cards.size() < cards_.size()) {
        problems.Error({}, name, " has cards ", FormatIndexList(present), ", not all of ",
                       FormatIndexList(cards_));
      }
    }
    if (names_.empty() && problems.errors.empty()) KeepSuperPodsTogether(hosts);
    return hosts;
  }

  std::vector<std::string> names_;
  std::vector<std::string> saved_;
  IndexList cards_;
  std::string interface_;
  ranktable::Setting setting_;
  std::vector<v1::Topology> topologies_;
  std::vector<v1::NetworkAddress> addresses_;  // One for each of `topologies_`.
};

}  // namespace

std::unique_ptr<Command> MakeRankTableGenerate() { return std::make_unique<Generate>(); }
std::unique_ptr<Command> MakeRankTableValidate() { return std::make_unique<Validate>(); }

}  // namespace coord::cli
