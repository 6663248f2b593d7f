#include "common/probe/findings.h"

#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/text/display.h"
#include "common/text/enum_label.h"
#include "common/text/index_list.h"

namespace coord::probe {

std::string PlaceOf(const v1::HostCards& place) {
  if (place.cards().empty()) return place.node();
  return absl::StrCat(place.node(), place.cards_size() == 1 ? " card " : " cards ",
                      FormatIndexList(place.cards()));
}

std::string PlaceOf(const google::protobuf::RepeatedPtrField<v1::HostCards>& places) {
  std::vector<std::string> words;
  words.reserve(places.size());
  for (const v1::HostCards& place : places) words.push_back(PlaceOf(place));
  return JoinSome(words, " + ", 4);
}

std::string PlaceOf(const v1::Finding& finding) {
  google::protobuf::RepeatedPtrField<v1::HostCards> places;
  std::map<absl::string_view, v1::HostCards*> by_node;
  for (const std::string& node : finding.nodes()) (by_node[node] = places.Add())->set_node(node);
  for (const v1::CardIdentity& card : finding.cards()) {
    if (by_node.contains(card.node())) by_node[card.node()]->add_cards(card.index());
  }
  return PlaceOf(places);
}

std::string NameOf(v1::Verdict verdict) { return EnumLabel(v1::Verdict_Name(verdict), "VERDICT_"); }

std::string NameOf(v1::FindingKind kind) {
  if (kind == v1::FINDING_KIND_NODE) return "host";
  return EnumLabel(v1::FindingKind_Name(kind), "FINDING_KIND_");
}

std::string Describe(const v1::Finding& finding) {
  const bool is_open = finding.verdict() >= v1::VERDICT_INCONCLUSIVE;
  return absl::StrCat(PlaceOf(finding), ": ", NameOf(finding.verdict()),
                      is_open ? "" : " " + NameOf(finding.kind()), ": ", finding.summary());
}

std::string Describe(const v1::CheckTest& test) {
  const bool passed = test.outcome() == v1::TEST_OUTCOME_PASSED;
  return absl::StrCat("test ", test.id(), ", round ", test.round(), ", ", PlaceOf(test.members()),
                      passed ? ": passed in " : ": failed after ",
                      FormatElapsed(absl::Seconds(test.seconds())),
                      test.busbw() > 0 ? absl::StrFormat(" at %.4g GB/s", test.busbw()) : "",
                      passed ? "" : ": ", test.summary());
}

}  // namespace coord::probe
