#include "common/hardware/link_matrix.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/hardware/identity.h"
#include "common/hardware/paths.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord {
namespace {

constexpr uint32_t kMostNvlinksPerCard = 36;

struct Row {
  const Line* line = nullptr;
  std::string label;
  std::optional<uint32_t> card;       // Unset for a NIC.
  std::vector<std::string> paths;     // One for each row.
  std::vector<std::string> affinity;  // The cells after those.
};

std::optional<uint32_t> CardNumber(const std::string& label, v1::Vendor vendor) {
  static constexpr LazyRE2 kNvidia = {R"((?i)GPU(\d+))"};
  static constexpr LazyRE2 kAscend = {R"((?i)(?:NPU|Phy-ID)(\d+))"};
  uint32_t number = 0;
  if (!RE2::FullMatch(label, vendor == v1::VENDOR_NVIDIA ? *kNvidia : *kAscend, &number)) return {};
  return number;
}

v1::Link ParsePath(const std::string& cell) {
  const std::string name =
      absl::StrReplaceAll(cell, {{"SOC", "SYS"}, {"XLINK", "HCCS"}, {"PSB", "PIX"}});
  v1::Link link;
  v1::LinkType type = v1::LINK_TYPE_UNKNOWN;
  uint32_t lanes = 0;
  if (absl::StartsWith(name, "NV") && absl::SimpleAtoi(name.substr(2), &lanes)) {
    link.set_type(v1::LINK_TYPE_NVLINK);
    link.set_lanes(lanes);
  } else if (v1::LinkType_Parse("LINK_TYPE_" + name, &type)) {
    link.set_type(type);
  }
  return link;
}

bool IsUnknown(absl::string_view cell) { return cell == "NA" || cell == "N/A"; }

absl::Status CheckSymmetry(const std::vector<Row>& rows) {
  const Row& row = rows.back();
  const size_t self = rows.size() - 1;
  if (row.paths[self] != "X") {
    return LineError(*row.line, absl::StrCat("expected X where ", row.label,
                                             " meets itself, but found ", Quoted(row.paths[self])));
  }
  for (size_t other = 0; other < self; ++other) {
    if (row.paths[other] == rows[other].paths[self]) continue;
    return LineError(*row.line, absl::StrCat(row.label, " to ", rows[other].label, " is ",
                                             Quoted(row.paths[other]), ", but the way back is ",
                                             Quoted(rows[other].paths[self])));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Row>> TakeRows(Lines& lines, v1::Vendor vendor) {
  const Line* last = &TakeLine(lines);
  std::vector<std::string> labels = Words(absl::AsciiStrToUpper(last->text));
  labels.erase(std::ranges::find(labels, "CPU"), labels.end());
  if (labels.size() > kMaxCards || std::set(labels.begin(), labels.end()).size() < labels.size()) {
    return LineError(*last,
                     absl::StrCat("expected up to ", kMaxCards, " devices, each named once"));
  }
  std::vector<Row> rows;
  for (const std::string& label : labels) {
    const std::vector<std::string> cells =
        Words(lines.empty() ? "" : absl::AsciiStrToUpper(lines[0].text));
    if (cells.empty() || cells[0] != label) {
      return LineError(*last, absl::StrCat("the matrix is cut short: the row of ", label,
                                           " should follow this line"));
    }
    last = &TakeLine(lines);
    const std::optional<uint32_t> card = CardNumber(label, vendor);
    const size_t width = 1 + labels.size() + (card && !rows.empty() ? rows[0].affinity.size() : 0);
    // Only the last line is held to the first one's width: elsewhere a cell may be blank.
    if (cells.size() <= labels.size() || (cells.size() < width && lines.empty())) {
      return LineError(*last, absl::StrCat("the row of ", label, " is cut short"));
    }
    const auto paths_end = cells.begin() + 1 + labels.size();
    rows.push_back({last,
                    Words(last->text)[0],
                    card,
                    {cells.begin() + 1, paths_end},
                    {paths_end, cells.end()}});
    RETURN_IF_ERROR(CheckSymmetry(rows));
  }
  return rows;
}

absl::Status ReadAffinity(const Line& header, const Row& row, v1::Card& card) {
  const std::string titles = absl::AsciiStrToLower(header.text);
  const size_t columns = absl::StrContains(titles, "cpu affinity") +
                         absl::StrContains(titles, "numa affinity") +
                         absl::StrContains(titles, "numa id");
  if (columns == 0 || row.affinity.empty() || IsUnknown(row.affinity[0])) return absl::OkStatus();
  // Where a cell is blank, a lone number may belong to either column.
  const bool whole = row.affinity.size() >= columns;
  if (!whole && row.affinity[0].find_first_of(",-") == std::string::npos) return absl::OkStatus();
  const absl::StatusOr<IndexList> cpus = ParseIndexList(row.affinity[0]);
  if (!cpus.ok()) return LineError(*row.line, cpus.status().message());
  card.set_cpus(FormatIndexList(*cpus));
  if (columns == 1 || row.affinity.size() == 1 || IsUnknown(row.affinity[1]))
    return absl::OkStatus();
  const absl::StatusOr<IndexList> nodes = ParseIndexList(row.affinity[1]);
  if (!nodes.ok()) return LineError(*row.line, nodes.status().message());
  if (nodes->size() == 1) card.set_numa(nodes->front());
  return absl::OkStatus();
}

void AddLinks(const std::vector<Row>& rows, v1::Topology& topology) {
  std::set<std::string> unknown_words;
  for (size_t a = 0; a < rows.size(); ++a) {
    uint64_t lanes = 0;
    for (const std::string& cell : rows[a].paths) lanes += ParsePath(cell).lanes();
    for (size_t b = a + 1; b < rows.size(); ++b) {
      const std::string& cell = rows[a].paths[b];
      if (!rows[a].card || !rows[b].card || IsUnknown(cell)) continue;
      const v1::Link path = ParsePath(cell);
      if (path.type() != v1::LINK_TYPE_UNKNOWN) {
        v1::Link& link = AddLink(*rows[a].card, *rows[b].card, path.type(), topology);
        link.MergeFrom(path);
        // More lanes than a card has: they are shared, through a switch.
        link.set_switched(path.has_lanes() && lanes > kMostNvlinksPerCard);
      } else if (unknown_words.insert(cell).second) {
        topology.add_problems(
            absl::StrCat("line ", rows[a].line->number, ": unknown link type ", Quoted(cell)));
      }
    }
  }
}

// Newer drivers label NICs by number, and name them in a legend among the lines `after`.
void AddNics(const std::vector<Row>& rows, Lines after, v1::Topology& topology) {
  std::map<std::string, std::string> legend;
  for (const Line& line : after) {
    const std::optional<Field> field = SplitField(line);
    if (field && absl::StartsWith(field->key, "nic")) legend.emplace(field->key, field->value);
  }
  std::vector<size_t> cards;
  std::vector<size_t> nics;
  for (size_t i = 0; i < rows.size(); ++i) (rows[i].card ? cards : nics).push_back(i);
  const auto path = [&](int card, int nic) {
    return ParsePath(rows[cards[card]].paths[nics[nic]]).type();
  };
  for (size_t i = 0; i < nics.size(); ++i) {
    const std::string& label = rows[nics[i]].label;
    const std::string key = absl::AsciiStrToLower(label);
    v1::Nic& nic = *topology.add_nics();
    nic.set_rdma_device(absl::StartsWith(key, "nic") ? legend[key] : label);
    nic.set_name(nic.rdma_device().empty() ? label : nic.rdma_device());
    if (nic.rdma_device().empty()) {
      topology.add_problems(absl::StrCat("line ", rows[nics[i]].line->number, ": no legend names ",
                                         label, ", so the text may be cut short"));
    }
    for (int card = 0; card < topology.cards_size(); ++card) {
      if (path(card, i) > v1::LINK_TYPE_SYS && topology.cards(card).has_numa()) {
        nic.set_numa(topology.cards(card).numa());
      }
    }
  }
  AssignNearestNics(path, topology);
}

}  // namespace

bool IsLinkMatrixHeader(const Line& line, v1::Vendor vendor) {
  static constexpr LazyRE2 kShape = {R"((?i)(\S+)(?:(?: \S*\d)*|(?: \S+)* CPU Affinity.*))"};
  std::string first;
  return absl::StrContains(line.text, ' ') && RE2::FullMatch(line.text, *kShape, &first) &&
         CardNumber(first, vendor);
}

absl::Status RefuseStrayMatrixRow(const Line& line, v1::Vendor vendor) {
  const std::vector<std::string> words = Words(line.text);
  if (!CardNumber(words[0], vendor) || std::ranges::count(words, "X") == 0) return absl::OkStatus();
  return LineError(line, absl::StrCat("no header above the row of ", words[0], " names it"));
}

absl::StatusOr<v1::Topology> TakeLinkMatrix(Lines& lines, v1::Vendor vendor) {
  const Line& header = lines[0];
  ASSIGN_OR_RETURN(const std::vector<Row> rows, TakeRows(lines, vendor));
  v1::Topology topology;
  for (const Row& row : rows) {
    if (!row.card) continue;
    v1::Card& card = *topology.add_cards();
    card.set_index(*row.card);
    card.set_vendor(vendor);
    RETURN_IF_ERROR(ReadAffinity(header, row, card));
  }
  AddLinks(rows, topology);
  if (static_cast<size_t>(topology.cards_size()) < rows.size()) AddNics(rows, lines, topology);
  return topology;
}

absl::StatusOr<v1::Topology> ParseNvidiaSmiTopo(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<Line> all, CleanLines(text));
  std::optional<v1::Topology> found;
  for (Lines lines = all; !lines.empty();) {
    if (!IsLinkMatrixHeader(lines[0], v1::VENDOR_NVIDIA)) {
      RETURN_IF_ERROR(RefuseStrayMatrixRow(TakeLine(lines), v1::VENDOR_NVIDIA));
      continue;
    }
    const Line& header = lines[0];
    ASSIGN_OR_RETURN(v1::Topology matrix, TakeLinkMatrix(lines, v1::VENDOR_NVIDIA));
    // `topo -p2p` prints a matrix too, with neither link types nor CPUs in it.
    if (matrix.links().empty() && !absl::StrContains(absl::AsciiStrToLower(header.text), "cpu"))
      continue;
    if (found) return LineError(header, "a second matrix begins here; give one host's output");
    found = std::move(matrix);
  }
  if (!found) return ForeignText(all, "the output of `nvidia-smi topo -m`");
  return *std::move(found);
}

}  // namespace coord
