#include "coordctl/report/check_text.h"

#include <map>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/probe/findings.h"
#include "common/probe/transcript.h"
#include "common/text/display.h"
#include "common/text/enum_label.h"
#include "common/text/host_names.h"
#include "common/text/index_list.h"
#include "common/text/table.h"
#include "coordctl/output/cells.h"

namespace coord {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr int kMostCardsShown = 16;
constexpr int kMostTestsShown = 8;
constexpr size_t kMostOutputLines = 8;

std::string HostList(const google::protobuf::RepeatedPtrField<std::string>& nodes) {
  return FoldHostNames(std::vector<std::string>(nodes.begin(), nodes.end()));
}

std::string Line(absl::string_view indent, absl::string_view text) {
  return absl::StrCat(indent, Printable(text), "\n");
}

std::string Section(absl::string_view title, Rows rows) {
  return rows.empty() ? "" : absl::StrCat("\n", title, "\n", FormatTable(std::move(rows)));
}

std::string FindingTable(const v1::CheckReport& report) {
  Rows rows = {{"#", "VERDICT", "KIND", "HOST", "CARD", "BUS ID", "SERIAL", "UUID"}};
  for (int number = 0; const v1::Finding& finding : report.findings()) {
    std::vector<std::string> lead = {absl::StrCat(++number), probe::NameOf(finding.verdict()),
                                     probe::NameOf(finding.kind())};
    const auto add = [&](std::vector<std::string> cells) {
      cells.insert(cells.begin(), lead.begin(), lead.end());
      rows.push_back(std::move(cells));
      lead.assign(lead.size(), "");
    };
    if (finding.cards().empty() || finding.cards_size() > kMostCardsShown) {
      add({HostList(finding.nodes()), "-", "-", "-", "-"});
      continue;
    }
    for (const v1::CardIdentity& card : finding.cards()) {
      add({card.node(), absl::StrCat(card.index()), cli::OrDash(card.bus_id()),
           cli::OrDash(card.serial()), cli::OrDash(card.uuid())});
    }
  }
  return FormatTable(std::move(rows));
}

std::string Evidence(const v1::Finding& finding,
                     const std::map<uint32_t, const v1::CheckTest*>& tests) {
  std::string text;
  std::vector<absl::string_view> output;
  for (int shown = 0; const uint32_t id : finding.tests()) {
    if (!tests.contains(id)) continue;
    if (++shown <= kMostTestsShown) text += Line("     ", probe::Describe(*tests.at(id)));
    if (output.empty()) output = absl::StrSplit(tests.at(id)->output(), '\n', absl::SkipEmpty());
  }
  if (finding.tests_size() > kMostTestsShown)
    absl::StrAppend(&text, "     and ", finding.tests_size() - kMostTestsShown, " more\n");
  for (size_t i = output.size() - std::min(output.size(), kMostOutputLines); i < output.size(); ++i)
    text += Line("     | ", output[i]);
  return text;
}

Rows RemarkRows(const google::protobuf::RepeatedPtrField<v1::CheckReport::Remark>& remarks) {
  Rows rows;
  for (const v1::CheckReport::Remark& remark : remarks)
    rows.push_back({"", probe::PlaceOf(remark.where()), remark.text()});
  return rows;
}

// Hosts with the same good cards share a line.
Rows GoodRows(const v1::CheckReport& report) {
  std::map<std::string, std::vector<std::string>> by_cards;
  for (const v1::HostCards& place : report.good())
    by_cards[FormatIndexList(place.cards())].push_back(place.node());
  Rows rows;
  for (const auto& [cards, nodes] : by_cards)
    rows.push_back({"", FoldHostNames(nodes), cards.empty() ? "" : "cards " + cards});
  return rows;
}

}  // namespace

std::string CheckText(const v1::CheckReport& report) {
  std::string text = absl::StrCat(
      report.findings().empty() ? "No findings" : Count(report.findings_size(), "finding"), ": ",
      Count(report.tests_run(), "test"), " in ", Count(report.rounds(), "round"), " at level ",
      EnumLabel(v1::CheckLevel_Name(report.level()), "CHECK_LEVEL_"), ", in ",
      FormatElapsed(absl::Seconds(report.seconds())), ".\n");
  if (!report.findings().empty()) text += "\n" + FindingTable(report);
  std::map<uint32_t, const v1::CheckTest*> tests;
  for (const v1::CheckTest& test : report.tests()) tests[test.id()] = &test;
  for (int number = 0; const v1::Finding& finding : report.findings()) {
    absl::StrAppend(&text, "\n", ++number, Line(". ", probe::Describe(finding)),
                    Evidence(finding, tests), Line("   => ", finding.action()));
  }
  Rows notes;
  for (const std::string& note : report.notes()) notes.push_back({"", note});
  Rows libraries;
  for (const v1::CheckReport::Library& use : report.libraries()) {
    libraries.push_back({"", probe::Describe(use.library()), HostList(use.nodes())});
  }
  return absl::StrCat(
      text, Section("Good:", GoodRows(report)),
      Section("Kept out of use, but passed. To release:", RemarkRows(report.releasable())),
      Section("Not tested:", RemarkRows(report.skipped())),
      Section("Passive health also sees:", std::move(notes)),
      Section("Libraries:", std::move(libraries)));
}

}  // namespace coord
