#include "coordctl/jobfile/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"
#include "common/text/suggestion.h"

namespace coord::cli {
namespace {

using Kind = YamlValue::Kind;

constexpr absl::string_view kNoBreakSpace = "\xC2\xA0";

// Builds the tree from the parser's events, which lets it stop growing at the limits.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const std::string& name) : name_(Printable(name)) {}

  std::string Place(const YAML::Mark& mark) const {
    return absl::StrCat(name_, ":", mark.line + 1);
  }
  const absl::Status& status() const { return status_; }
  std::string reached() const { return Place(reached_); }
  YamlValue TakeRoot() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark&) override { anchored_.clear(); }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Open(Kind::kNothing, mark, "", anchor);
    Close();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Open(Kind::kText, mark, tag, anchor, text);
    Close();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) return Fail(Place(mark), "an alias is used inside itself");
    Charge(found->second, open_.size(), Place(mark));
    if (status_.ok()) Attach(found->second);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    Open(Kind::kList, mark, tag, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    Open(Kind::kMap, mark, tag, anchor);
  }
  void OnMapEnd() override { Close(); }

 private:
  struct Unfinished {
    YamlValue value;
    YAML::anchor_t anchor;
  };

  void Fail(const std::string& place, absl::string_view message) {
    status_.Update(absl::InvalidArgumentError(absl::StrCat(place, ": ", message)));
  }

  void Open(Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
            const std::string& text = "") {
    if (!status_.ok()) return;
    reached_ = mark;
    YamlValue value{.kind = kind, .text = text, .place = Place(mark)};
    // The parser tags a quoted scalar "!", and any other untagged value "?".
    if (tag.size() > 1 && tag != "tag:yaml.org,2002:str")
      Fail(value.place, absl::StrCat("the tag ", Quoted(tag), " has no meaning here; quote it"));
    if (absl::StrContains(text, '\0')) Fail(value.place, "a value cannot hold a NUL character");
    Charge(value, open_.size(), value.place);
    open_.push_back({std::move(value), anchor});
  }

  void Close() {
    if (!status_.ok()) return;
    Unfinished finished = std::move(open_.back());
    open_.pop_back();
    if (finished.value.kind == Kind::kMap) PairUp(finished.value.items);
    if (finished.anchor != YAML::NullAnchor) anchored_[finished.anchor] = finished.value;
    Attach(std::move(finished.value));
  }

  // From keys and values in turn to values that know their keys.
  void PairUp(std::vector<YamlValue>& items) {
    std::vector<YamlValue> pairs;
    std::set<absl::string_view> seen;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      const YamlValue& key = items[i];
      if (key.kind != Kind::kText) Fail(key.place, "a key must be text");
      if (key.text == "<<") Fail(key.place, "<< is not supported; use include");
      if (!seen.insert(key.text).second) Fail(key.place, Quoted(key.text) + " is given twice");
      YamlValue& value = pairs.emplace_back(std::move(items[i + 1]));
      value.key = key.text;
      value.place = key.place;
    }
    items = std::move(pairs);
  }

  void Attach(YamlValue value) {
    if (!open_.empty()) return open_.back().value.items.push_back(std::move(value));
    if (value.kind == Kind::kNothing) return;
    if (root_.kind != Kind::kNothing)
      Fail(value.place, "a second document starts here; a file holds one job");
    root_ = std::move(value);
  }

  void Charge(const YamlValue& value, size_t depth, const std::string& place) {
    text_bytes_ += value.key.size() + value.text.size();
    if (depth > kMaxDocumentDepth)
      Fail(place, absl::StrCat("nested deeper than the limit of ", kMaxDocumentDepth, " levels"));
    if (++value_count_ > kMaxDocumentValues || text_bytes_ > kMaxDocumentText) {
      Fail(place, absl::StrCat("over the limit of ", kMaxDocumentValues, " values or ",
                               FormatBytes(kMaxDocumentText), " of text, counting aliases"));
    }
    for (const YamlValue& item : value.items) {
      if (status_.ok()) Charge(item, depth + 1, place);
    }
  }

  const std::string name_;
  absl::Status status_;
  YAML::Mark reached_;
  YamlValue root_;
  std::vector<Unfinished> open_;
  std::map<YAML::anchor_t, YamlValue> anchored_;
  size_t value_count_ = 0;
  size_t text_bytes_ = 0;
};

// What people most often get wrong in a file that YAML refuses.
std::string SyntaxHint(absl::string_view text, size_t line_index) {
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  const absl::string_view line = line_index < lines.size() ? lines[line_index] : "";
  if (absl::StartsWith(line, "```")) return "; remove the Markdown fence";
  if (absl::StrContains(line, '\t')) return "; indent with spaces, not tabs";
  // The parser trips over one only on a later line.
  if (const size_t at = text.find(kNoBreakSpace); at != absl::string_view::npos) {
    return absl::StrCat("; line ", std::ranges::count(text.substr(0, at), '\n') + 1,
                        " has a no-break space, which YAML does not take for a space");
  }
  if (absl::StrContains(line, "${")) return "; inside [ ] or { }, quote a value that holds ${...}";
  return "";
}

std::string Canonical(absl::string_view key) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"_", "-"}});
}

}  // namespace

absl::Status YamlValue::Error(absl::string_view message) const {
  return absl::InvalidArgumentError(absl::StrCat(place, ": ", message));
}

absl::Status YamlValue::Blame(const absl::Status& status) const {
  if (status.ok()) return status;
  return Error(absl::StrCat(Printable(key), key.empty() ? "" : ": ", status.message()));
}

absl::StatusOr<std::string> YamlValue::Text() const {
  if (kind == Kind::kText) return text;
  return Blame(absl::InvalidArgumentError(
      kind == Kind::kNothing ? "a value is missing; quote it if it is empty, null or ~"
      : kind == Kind::kList  ? "one value is needed, not a list; quote it if it is text"
                             : "one value is needed, not a map; quote it if it is text"));
}

absl::StatusOr<bool> YamlValue::Truth() const {
  ASSIGN_OR_RETURN(const std::string word, Text());
  if (bool truth = false; absl::SimpleAtob(word, &truth)) return truth;
  return Blame(absl::InvalidArgumentError(Quoted(word) + " is neither true nor false"));
}

absl::Span<const YamlValue> YamlValue::Several() const {
  return kind == Kind::kList ? absl::MakeConstSpan(items) : absl::MakeConstSpan(this, 1);
}

absl::StatusOr<std::vector<std::string>> YamlValue::Words() const {
  std::vector<std::string> words;
  if (kind == Kind::kText) {
    if (text.find_first_of("'\"\\`|&;<>*") != std::string::npos ||
        absl::StrContains(absl::StripAsciiWhitespace(text), '\n')) {
      return Blame(absl::InvalidArgumentError(
          "no shell reads this, so write its words as a list, such as [sh, -c, 'a | b']"));
    }
    words = absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  } else {
    for (const YamlValue& word : Several()) {
      ASSIGN_OR_RETURN(words.emplace_back(), word.Text());
    }
  }
  if (words.empty()) return Blame(absl::InvalidArgumentError("it is empty"));
  return words;
}

absl::StatusOr<std::vector<std::string>> YamlValue::Keys(
    absl::Span<const std::string> known) const {
  if (kind != Kind::kMap) {
    return Blame(absl::InvalidArgumentError(absl::StrCat(
        "expected lines of the form 'key: value', with the keys ", JoinSome(known, ", ", 5))));
  }
  std::vector<std::string> keys;
  for (const YamlValue& item : items) {
    std::string name = Canonical(item.key);
    if (std::ranges::count(known, name) == 0)
      return item.Error(absl::StrCat("unknown key ", Quoted(item.key), Suggestion(name, known)));
    if (std::ranges::count(keys, name) > 0) return item.Error(Quoted(name) + " is given twice");
    keys.push_back(std::move(name));
  }
  return keys;
}

absl::StatusOr<YamlValue> ParseYaml(const std::string& text, const std::string& name) {
  // The parser can find empty documents without end in what it cannot read, such as a lone comma.
  constexpr int kMostDocuments = 4;
  TreeBuilder builder(name);
  // The parser knows no lone CR, and takes an open quote for closed unless an end marker follows.
  // Text with NULs is UTF-16, which it decodes itself.
  const std::string lines =
      absl::StrContains(text, '\0')
          ? text
          : absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}) + "\n...\n";
  std::istringstream input(lines);
  int documents = 0;
  try {
    for (YAML::Parser parser(input); parser.HandleNextDocument(builder);) {
      RETURN_IF_ERROR(builder.status());
      if (++documents > kMostDocuments)
        return absl::InvalidArgumentError(Printable(name) + " is not one YAML document");
    }
  } catch (const YAML::Exception& error) {
    RETURN_IF_ERROR(builder.status());
    if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR) {
      return absl::InvalidArgumentError(builder.reached() +
                                        ": on this line or a later one, a quote is never closed");
    }
    return absl::InvalidArgumentError(absl::StrCat(builder.Place(error.mark),
                                                   ": not valid YAML: ", Printable(error.msg),
                                                   SyntaxHint(lines, error.mark.line)));
  }
  return builder.TakeRoot();
}

}  // namespace coord::cli
