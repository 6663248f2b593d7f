#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/host_names.h"
#include "common/text/table.h"
#include "coordctl/report/host_groups.h"
#include "coordctl/report/links.h"
#include "coordctl/report/topology.h"

namespace coord {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kColumns = 100;
constexpr int kCardsPerMatrix = 16;
// Past this many groups, one that is a variation of another is described but not drawn.
constexpr size_t kGroupsAlwaysDrawn = 4;

std::string OrUnknown(const std::string& text) { return text.empty() ? "unknown" : text; }

std::string JoinFilled(Row parts, absl::string_view separator) {
  std::erase(parts, "");
  return absl::StrJoin(parts, separator);
}

std::vector<std::string> TableLines(std::vector<Row> rows) {
  return absl::StrSplit(FormatTable(std::move(rows)), '\n', absl::SkipEmpty());
}

// A column that is empty in every row takes no room.
std::vector<Row> WithoutEmptyColumns(std::vector<Row> rows) {
  for (size_t column = rows.empty() ? 0 : rows[0].size(); column-- > 0;) {
    if (!std::ranges::all_of(rows, [&](const Row& row) { return row[column].empty(); })) continue;
    for (Row& row : rows) row.erase(row.begin() + column);
  }
  return rows;
}

// Breaks `text` after spaces and commas. Later lines are indented further than the first.
std::string Wrapped(absl::string_view text, size_t indent) {
  std::string lines;
  for (size_t margin = indent; !text.empty(); margin = indent + 4) {
    size_t length = text.size();
    if (margin + length > kColumns) {
      size_t cut = text.find_last_of(" ,", kColumns - margin - 1);
      if (cut == absl::string_view::npos) cut = text.find_first_of(" ,");
      if (cut != absl::string_view::npos) length = cut + 1;
    }
    absl::StrAppend(&lines, std::string(margin, ' '),
                    absl::StripTrailingAsciiWhitespace(text.substr(0, length)), "\n");
    text.remove_prefix(length);
  }
  return lines;
}

std::string HostName(const v1::Topology& host) {
  return host.name().empty() ? "unnamed host" : host.name();
}

std::string HostNames(const HostGroup& group) {
  Row names;
  for (const v1::Topology& host : group.hosts) names.push_back(HostName(host));
  return FoldHostNames(names);
}

std::string CardKind(const v1::Card& card) {
  return JoinFilled(
      {card.model().empty() ? "unknown model" : card.model(),
       card.has_memory_bytes() ? FormatBytes(card.memory_bytes()) : "",
       card.driver_version().empty() ? "" : absl::StrCat("driver ", card.driver_version())},
      ", ");
}

bool Broken(const v1::Card& card) { return !card.unusable().empty() && !card.withheld(); }

bool Unhealthy(const v1::Card& card) {
  return !card.health().empty() && !absl::EqualsIgnoreCase(card.health(), "OK");
}

// ---- The tree ----

struct Branch {
  std::string text;
  std::vector<Branch> children;
};

void AppendBranches(const std::vector<Branch>& branches, const std::string& indent,
                    std::string& out) {
  for (const Branch& branch : branches) {
    const bool last = &branch == &branches.back();
    absl::StrAppend(&out, indent, last ? "└─ " : "├─ ", branch.text, "\n");
    AppendBranches(branch.children, indent + (last ? "   " : "│  "), out);
  }
}

// A NUMA node's or a package's id, wide enough for kUnknown to sort after all of them.
using Place = uint64_t;
constexpr Place kUnknown = uint64_t{1} << 32;

template <typename Device>
Place NumaOf(const Device& device) {
  return device.has_numa() ? device.numa() : kUnknown;
}

std::string ChipPosition(const v1::AscendChip& chip) {
  return chip.has_card_id() && chip.has_chip_id()
             ? absl::StrCat("NPU ", chip.card_id(), " chip ", chip.chip_id())
             : "";
}

// The lines for cards and NICs, under the NUMA node of each.
std::map<Place, std::vector<Branch>> DeviceBranches(const HostGroup& group, bool name_models) {
  const v1::Topology& hardware = group.hardware;
  std::map<Place, std::string> node_cpus;
  for (const v1::NumaNode& node : hardware.numa()) node_cpus[node.id()] = node.cpus();

  std::vector<Row> cards;
  for (int i = 0; i < hardware.cards_size(); ++i) {
    const v1::Card& card = hardware.cards(i);
    // Hosts that are folded together have their cards' state listed after the drawings.
    const v1::Card& state =
        group.hosts.size() == 1 ? group.hosts[0].cards(i) : v1::Card::default_instance();
    const bool own_cpus = !card.cpus().empty() && card.cpus() != node_cpus[NumaOf(card)];
    cards.push_back(
        {absl::StrCat("card ", card.index()), card.bus_id().empty() ? "bus unknown" : card.bus_id(),
         name_models ? CardKind(card) : "", ChipPosition(card.ascend()),
         own_cpus ? absl::StrCat("CPUs ", card.cpus()) : "",
         card.nearest_nic().empty() ? "" : absl::StrCat("near ", card.nearest_nic()),
         JoinFilled({card.numa_assumed() ? "NUMA assumed" : "", card.mig_enabled() ? "MIG" : "",
                     state.withheld() ? "withheld" : "", Broken(state) ? "UNUSABLE" : "",
                     Unhealthy(state) ? state.health() : "",
                     state.excluded().empty() ? "" : "KEPT OUT", state.holder()},
                    ", ")});
  }
  std::vector<Row> nics;
  for (const v1::Nic& nic : hardware.nics()) {
    nics.push_back({absl::StrCat("NIC ", OrUnknown(nic.name())), nic.bus_id(),
                    nic.rdma_device().empty() ? "" : absl::StrCat("RDMA ", nic.rdma_device())});
  }

  std::map<Place, std::vector<Branch>> branches;
  const auto add = [&](const auto& devices, std::vector<Row> rows) {
    const Row lines = TableLines(WithoutEmptyColumns(std::move(rows)));
    for (int i = 0; i < devices.size(); ++i) branches[NumaOf(devices[i])].push_back({lines[i]});
  };
  add(hardware.cards(), std::move(cards));
  add(hardware.nics(), std::move(nics));
  return branches;
}

std::vector<Branch> HostBranches(const HostGroup& group, bool name_models) {
  const v1::Topology& hardware = group.hardware;
  std::map<Place, std::vector<Branch>> devices = DeviceBranches(group, name_models);
  std::map<Place, Branch> packages;
  for (const v1::Package& package : hardware.packages()) {
    packages[package.id()].text = absl::StrCat("  CPUs ", OrUnknown(package.cpus()));
  }
  for (int i = 0; i < hardware.numa_size(); ++i) {
    const v1::NumaNode& node = hardware.numa(i);
    const v1::NumaNode& own = group.hosts[0].numa(i);
    packages[node.has_package() ? node.package() : kUnknown].children.push_back(
        {absl::StrCat("NUMA ", node.id(), "  ",
                      node.cpus().empty() ? "no CPUs listed" : absl::StrCat("CPUs ", node.cpus()),
                      "  memory ",
                      own.has_memory_bytes() ? FormatBytes(own.memory_bytes()) : "unknown"),
         std::move(devices[node.id()])});
    devices.erase(node.id());
  }
  for (auto& [numa, children] : devices) {
    packages[kUnknown].children.push_back(
        {numa == kUnknown ? "NUMA unknown" : absl::StrCat("NUMA ", numa), std::move(children)});
  }

  std::vector<Branch> branches;
  for (auto& [id, package] : packages) {
    if (id == kUnknown) {
      std::ranges::move(package.children, std::back_inserter(branches));
    } else {
      branches.push_back({absl::StrCat("package ", id, package.text), std::move(package.children)});
    }
  }
  return branches;
}

std::string Tree(const HostGroup& group) {
  const v1::Topology& hardware = group.hardware;
  std::set<std::string> kinds;
  for (const v1::Card& card : hardware.cards()) kinds.insert(CardKind(card));
  std::string text = absl::StrCat(
      "  ", hardware.cards().empty() ? "no cards found" : Count(hardware.cards_size(), "card"),
      kinds.size() == 1 ? absl::StrCat(": ", *kinds.begin()) : "", "\n");
  text += Wrapped(JoinFilled({hardware.cpu_model(), hardware.architecture(),
                              hardware.cores().empty() ? "" : Count(hardware.cores_size(), "core"),
                              hardware.allowed_cpus().empty()
                                  ? ""
                                  : absl::StrCat("allowed CPUs ", hardware.allowed_cpus())},
                             ", "),
                  2);
  AppendBranches(HostBranches(group, kinds.size() > 1), "  ", text);
  return text;
}

// ---- The links ----

// Adds the types that it shows to `shown`.
std::string Matrix(const v1::Topology& hardware, std::set<v1::LinkType>& shown) {
  const auto& cards = hardware.cards();
  if (cards.size() < 2) return "";
  if (hardware.links().empty()) return "\n  The links between the cards are unknown.\n";
  if (cards.size() > kMostCardsWithLinks) {
    return absl::StrCat("\n  Links are drawn for up to ", kMostCardsWithLinks,
                        " cards; -o json lists them.\n");
  }
  const LinkIndex links(hardware);
  std::string text;
  for (int first = 0; first < cards.size(); first += kCardsPerMatrix) {
    std::vector<Row> rows = {{""}};
    for (const v1::Card& card : cards) rows.push_back({absl::StrCat(card.index())});
    for (int column = first; column < std::min(first + kCardsPerMatrix, cards.size()); ++column) {
      rows[0].push_back(absl::StrCat(cards[column].index()));
      for (int row = 0; row < cards.size(); ++row) {
        const v1::Link& link = links.Between(cards[row].index(), cards[column].index());
        rows[row + 1].push_back(row == column ? "-" : LinkLabel(link));
        if (row != column) shown.insert(KindOf(link).type);
      }
    }
    text += "\n";
    for (const std::string& line : TableLines(std::move(rows))) {
      absl::StrAppend(&text, "  ", line, "\n");
    }
  }
  return text;
}

std::string Legend(const std::set<v1::LinkType>& shown) {
  std::vector<Row> rows;
  for (const LinkKind& kind : kLinkKinds) {
    if (shown.contains(kind.type)) rows.push_back({absl::StrCat("  ", kind.label), kind.meaning});
  }
  return rows.empty() ? "" : absl::StrCat("\nLinks\n", FormatTable(std::move(rows)));
}

// ---- What follows the drawings ----

// Remarks about hosts. One that is made of many hosts is printed once.
class Remarks {
 public:
  void Add(const std::string& host, const std::string& remark) {
    const auto [found, added] = positions_.try_emplace(remark, remarks_.size());
    if (added) remarks_.push_back({remark});
    remarks_[found->second].hosts.push_back(host);
  }

  // Makes the remark that `describe` gives for each card, once for cards that it treats alike.
  void AddCards(const HostGroup& group, const v1::Topology& host,
                std::string (*describe)(const v1::Card&)) {
    std::map<std::string, std::vector<uint32_t>> cards;
    for (int i = 0; i < host.cards_size(); ++i) {
      cards[describe(host.cards(i))].push_back(group.hardware.cards(i).index());
    }
    cards.erase("");
    std::map<std::vector<uint32_t>, std::string> in_card_order;
    for (const auto& [remark, indexes] : cards) in_card_order[indexes] = remark;
    for (const auto& [indexes, remark] : in_card_order) {
      Add(HostName(host), absl::StrCat(CardList(indexes), ": ", remark));
    }
  }

  std::string Section(absl::string_view title, bool name_hosts) const {
    std::string text = remarks_.empty() ? "" : absl::StrCat("\n", title, "\n");
    for (Remark remark : remarks_) {
      std::ranges::sort(remark.hosts, NaturalOrder());
      text += Wrapped(
          JoinFilled({name_hosts ? FoldHostNames(remark.hosts) : "", remark.text}, "  "), 2);
    }
    return text;
  }

 private:
  struct Remark {
    std::string text;
    Row hosts;
  };
  std::vector<Remark> remarks_;
  std::map<std::string, size_t> positions_;
};

// "job 42" of "job 42 rank 3", so that a job's cards share a line.
std::string Job(const v1::Card& card) {
  return card.holder().substr(0, card.holder().find(" rank"));
}

// A held card's processes are its job's ranks, which need no mention.
std::string ForeignProcesses(const v1::Card& card) {
  if (!card.holder().empty()) return "";
  Row processes;
  for (const v1::CardProcess& process : card.processes()) {
    const std::string who = JoinFilled({process.user(), process.command()}, ", ");
    processes.push_back(absl::StrCat("pid ", process.pid(), who.empty() ? "" : " (" + who + ")"));
  }
  return JoinSome(processes);
}

std::string WhyWithheld(const v1::Card& card) { return card.withheld() ? card.unusable() : ""; }

std::string WhyKeptOut(const v1::Card& card) { return card.excluded(); }

// Notices are left to coordctl health.
void AddHealth(const v1::Topology& host, Remarks& remarks) {
  for (const v1::HealthProblem& problem : host.health()) {
    if (problem.severity() <= v1::SEVERITY_NOTICE) continue;
    remarks.Add(HostName(host),
                JoinFilled({problem.has_card() ? CardList({problem.card().index()}) : "",
                            problem.summary()},
                           ": "));
  }
}

std::string Fault(const v1::Card& card) {
  return JoinFilled({Broken(card) ? absl::StrCat("unusable: ", card.unusable()) : "",
                     Unhealthy(card) ? absl::StrCat("health ", card.health()) : ""},
                    "; ");
}

std::string UseAndFaults(const std::vector<HostGroup>& groups) {
  Remarks use;
  Remarks withheld;
  Remarks kept_out;
  Remarks faults;
  for (const HostGroup& group : groups) {
    for (const v1::Topology& host : group.hosts) {
      if (group.hosts.size() > 1) use.AddCards(group, host, Job);
      use.AddCards(group, host, ForeignProcesses);
      withheld.AddCards(group, host, WhyWithheld);
      if (!host.excluded().empty()) kept_out.Add(HostName(host), host.excluded());
      kept_out.AddCards(group, host, WhyKeptOut);
      faults.AddCards(group, host, Fault);
      AddHealth(host, faults);
      for (const std::string& line : group.differences) faults.Add(HostName(host), line);
      for (const std::string& line : host.problems()) faults.Add(HostName(host), line);
    }
  }
  const bool several = groups.size() > 1 || groups[0].hosts.size() > 1;
  return use.Section("In use", several) + withheld.Section("Withheld from jobs", several) +
         kept_out.Section("Kept out", several) + faults.Section("Needs attention", several);
}

std::string Heading(const HostGroup& group, const std::vector<HostGroup>& groups) {
  const size_t count = group.hosts.size();
  const std::string remark =
      JoinFilled({count > 1 ? absl::StrCat(count, " hosts alike") : "",
                  group.usual ? absl::StrCat("differs from the ", groups[*group.usual].hosts.size(),
                                             " like ", HostName(groups[*group.usual].hosts[0]))
                              : ""},
                 "; ");
  return Wrapped(absl::StrCat(HostNames(group), remark.empty() ? "" : "  (" + remark + ")"), 0);
}

}  // namespace

std::string TopologyText(const v1::ClusterTopology& cluster) {
  const std::vector<HostGroup> groups = GroupHosts(cluster);
  if (groups.empty()) return "No hosts.\n";
  Row drawings;
  std::set<v1::LinkType> shown;
  for (const HostGroup& group : groups) {
    const bool drawn = drawings.size() < kGroupsAlwaysDrawn || !group.usual;
    drawings.push_back(Heading(group, groups) +
                       (drawn ? Tree(group) + Matrix(group.hardware, shown)
                              : "  Not drawn; name it with --hosts to see it.\n"));
  }
  return absl::StrCat(absl::StrJoin(drawings, "\n"), Legend(shown), UseAndFaults(groups));
}

}  // namespace coord
