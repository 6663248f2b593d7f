#include "coordctl/jobfile/environment_section.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/job/environment_rules.h"
#include "common/text/display.h"
#include "common/text/suggestion.h"

namespace coord::cli {
namespace {

using Kind = YamlValue::Kind;
using Rule = v1::EnvironmentRule;
using Rules = google::protobuf::RepeatedPtrField<Rule>;
using Strings = google::protobuf::RepeatedPtrField<std::string>;
using Templates = google::protobuf::RepeatedPtrField<v1::Template>;

constexpr char kWhen[] = "when";
constexpr char kChoose[] = "choose";

absl::Status Add(const YamlValue& at, absl::StatusOr<v1::Template> pattern, Templates& templates) {
  RETURN_IF_ERROR(at.Blame(pattern.status()));
  *templates.Add() = *std::move(pattern);
  return absl::OkStatus();
}

absl::StatusOr<Rule*> AddEdit(const YamlValue& at, Rule::Action action, const std::string& name,
                              Rules& rules) {
  if (!IsVariableName(name)) return at.Error(Quoted(name) + " cannot name a variable");
  Rule* rule = rules.Add();
  rule->set_action(action);
  rule->set_name(name);
  rule->set_place(at.place);
  return rule;
}

Rule& AddChoice(const YamlValue& at, Rules& rules) {
  Rule& choice = *rules.Add();
  choice.set_action(Rule::ACTION_CHOOSE);
  choice.set_place(at.place);
  return choice;
}

absl::Status ReadOneOf(const YamlValue& value, const std::vector<std::string>& known,
                       Strings& names) {
  for (const YamlValue& item : value.Several()) {
    ASSIGN_OR_RETURN(const std::string text, item.Text());
    // Debian and Docker have their own names for the kernel's architectures.
    std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(text),
                                           {{"arm64", "aarch64"}, {"amd64", "x86_64"}});
    if (std::ranges::count(known, name) == 0)
      return item.Error(
          absl::StrCat("unknown ", value.key, " ", Quoted(text), Suggestion(name, known)));
    names.Add(std::move(name));
  }
  return absl::OkStatus();
}

absl::Status ReadCondition(const YamlValue& value, const TemplateReader& reader,
                           v1::NodeCondition& when) {
  ASSIGN_OR_RETURN(const std::vector<std::string> keys, value.Keys({"exists", "arch", "vendor"}));
  if (keys.empty()) return value.Error("when needs exists, arch or vendor");
  for (size_t i = 0; i < keys.size(); ++i) {
    const YamlValue& test = value.items[i];
    if (test.Several().empty()) return test.Error(keys[i] + " is empty");
    if (keys[i] == "arch") {
      RETURN_IF_ERROR(ReadOneOf(test, KnownArchitectures(), *when.mutable_architectures()));
    } else if (keys[i] == "vendor") {
      RETURN_IF_ERROR(ReadOneOf(test, KnownVendors(), *when.mutable_vendors()));
    } else {
      for (const YamlValue& file : test.Several()) {
        ASSIGN_OR_RETURN(const std::string path, file.Text());
        RETURN_IF_ERROR(Add(file, reader.ReadPath(path), *when.mutable_files()));
      }
    }
  }
  return absl::OkStatus();
}

class EnvReader {
 public:
  explicit EnvReader(const TemplateReader& reader) : reader_(reader) {}

  absl::Status ReadSection(const YamlValue& section, Rules& rules) const {
    if (section.kind == Kind::kText)
      return section.Error("env takes lines of the form 'NAME: value', or a list");
    for (const YamlValue& item : section.Several()) {
      RETURN_IF_ERROR(item.kind == Kind::kText ? ReadAssignment(item, rules)
                                               : ReadGuarded(item, rules));
    }
    return absl::OkStatus();
  }

 private:
  // NAME=VALUE, or NAME for the caller's value, as -e takes them.
  absl::Status ReadAssignment(const YamlValue& item, Rules& rules) const {
    const size_t equals = item.text.find('=');
    const std::string name = item.text.substr(0, equals);
    ASSIGN_OR_RETURN(Rule* const rule, AddEdit(item, Rule::ACTION_SET, name, rules));
    if (equals != std::string::npos)
      return Add(item, reader_.Read(item.text.substr(equals + 1)), *rule->mutable_values());
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) return item.Error(Quoted(name) + " is not set here; write NAME: value");
    rule->add_values()->add_parts()->set_text(value);
    rule->set_secret(true);
    return absl::OkStatus();
  }

  absl::Status ReadGuarded(const YamlValue& block, Rules& rules) const {
    Rule::Branch branch;
    RETURN_IF_ERROR(ReadBlock(block, branch));
    if (branch.has_when()) {
      *AddChoice(block, rules).add_branches() = std::move(branch);
    } else {
      rules.MergeFrom(branch.rules());
    }
    return absl::OkStatus();
  }

  absl::Status ReadBlock(const YamlValue& block, Rule::Branch& branch) const {
    if (block.kind != Kind::kMap) return block.Error("expected lines of the form 'NAME: value'");
    for (const YamlValue& item : block.items) {
      RETURN_IF_ERROR(item.key == kWhen     ? ReadCondition(item, reader_, *branch.mutable_when())
                      : item.key == kChoose ? ReadChoice(item, *branch.mutable_rules())
                                            : ReadVariable(item, *branch.mutable_rules()));
    }
    // Probably the variables were meant to be part of this item, and became the next.
    if (branch.has_when() && branch.rules().empty())
      return block.Error("this when guards nothing; put its variables beside it");
    return absl::OkStatus();
  }

  absl::Status ReadChoice(const YamlValue& value, Rules& rules) const {
    if (value.kind != Kind::kList || value.items.empty())
      return value.Error("choose takes a list of alternatives, each with its when");
    Rule& choice = AddChoice(value, rules);
    for (const YamlValue& block : value.items) {
      Rule::Branch& branch = *choice.add_branches();
      RETURN_IF_ERROR(ReadBlock(block, branch));
      if (!branch.has_when() && (&block != &value.items.back() || value.items.size() == 1))
        return block.Error("this alternative needs a when; only the last of several may lack one");
    }
    return absl::OkStatus();
  }

  absl::Status ReadVariable(const YamlValue& variable, Rules& rules) const {
    if (variable.kind == Kind::kMap || variable.kind == Kind::kList) {
      const std::string meant = Suggestion(absl::AsciiStrToLower(variable.key), {kWhen, kChoose});
      absl::Status status = ReadEdits(variable, rules);
      if (status.ok() || !absl::EndsWith(meant, "?")) return status;
      return variable.Error(absl::StrCat("unknown key ", Quoted(variable.key), meant));
    }
    ASSIGN_OR_RETURN(const std::string text, variable.Text());
    ASSIGN_OR_RETURN(Rule* const rule, AddEdit(variable, Rule::ACTION_SET, variable.key, rules));
    return Add(variable, reader_.Read(text), *rule->mutable_values());
  }

  absl::Status ReadEdits(const YamlValue& variable, Rules& rules) const {
    if (variable.kind == Kind::kList || variable.items.empty()) {
      return variable.Blame(absl::InvalidArgumentError(
          "a variable takes text, or prepend, append or unset; quote it if it is text"));
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> keys,
                     variable.Keys({"prepend", "append", "unset"}));
    for (size_t i = 0; i < keys.size(); ++i) {
      const YamlValue& edit = variable.items[i];
      if (keys[i] == "unset") {
        ASSIGN_OR_RETURN(const bool unset, edit.Truth());
        if (unset) RETURN_IF_ERROR(AddEdit(edit, Rule::ACTION_UNSET, variable.key, rules).status());
        continue;
      }
      const auto action = keys[i] == "prepend" ? Rule::ACTION_PREPEND : Rule::ACTION_APPEND;
      ASSIGN_OR_RETURN(Rule* const rule, AddEdit(edit, action, variable.key, rules));
      for (const YamlValue& entries : edit.Several()) RETURN_IF_ERROR(ReadPaths(entries, *rule));
    }
    return absl::OkStatus();
  }

  absl::Status ReadPaths(const YamlValue& entries, Rule& rule) const {
    ASSIGN_OR_RETURN(const std::string text, entries.Text());
    for (const absl::string_view entry : SplitPathList(text)) {
      // The loader searches for a library that is named without a slash.
      const bool searched = rule.name() == "LD_PRELOAD" && !absl::StrContains(entry, '/');
      RETURN_IF_ERROR(Add(entries, searched ? reader_.Read(entry) : reader_.ReadPath(entry),
                          *rule.mutable_values()));
    }
    return absl::OkStatus();
  }

  const TemplateReader& reader_;
};

absl::Status ReadScriptWords(const YamlValue& value, const TemplateReader& reader,
                             v1::SetupScript& script) {
  ASSIGN_OR_RETURN(std::vector<std::string> words, value.Words());
  // As it stood in a shell script.
  if (words.size() > 1 && (words[0] == "source" || words[0] == ".")) words.erase(words.begin());
  for (const std::string& word : words) {
    RETURN_IF_ERROR(Add(value, script.words().empty() ? reader.ReadPath(word) : reader.Read(word),
                        *script.mutable_words()));
  }
  return absl::OkStatus();
}

absl::Status ReadScript(const YamlValue& value, const TemplateReader& reader,
                        v1::SetupScript& script) {
  script.set_place(value.place);
  if (value.kind != Kind::kMap) return ReadScriptWords(value, reader, script);
  ASSIGN_OR_RETURN(const std::vector<std::string> keys, value.Keys({"source", kWhen}));
  for (size_t i = 0; i < keys.size(); ++i) {
    RETURN_IF_ERROR(keys[i] == kWhen ? ReadCondition(value.items[i], reader, *script.mutable_when())
                                     : ReadScriptWords(value.items[i], reader, script));
  }
  return script.words().empty() ? value.Error("source is missing") : absl::OkStatus();
}

absl::Status CheckKnownBeforeSetup(const YamlValue& at, const Templates& templates) {
  for (const v1::Template& pattern : templates) {
    for (const v1::Template::Part& part : pattern.parts()) {
      const std::string& name = part.fact();
      if (name == fact::kRank || name == fact::kLocalRank || name == fact::kSitePackages)
        return at.Error(
            absl::StrCat("setup runs once on each node, before ${", name, "} is known"));
    }
  }
  return absl::OkStatus();
}

// Returns whether any rule is left.
bool DropEdits(const std::set<std::string>& names, Rules& rules) {
  Rules kept;
  for (Rule& rule : rules) {
    bool useful = rule.action() != Rule::ACTION_CHOOSE && !names.contains(rule.name());
    for (Rule::Branch& branch : *rule.mutable_branches())
      useful |= DropEdits(names, *branch.mutable_rules());
    if (useful) kept.Add(std::move(rule));
  }
  rules = std::move(kept);
  return !rules.empty();
}

void CollectVariables(const Templates& templates, std::set<std::string>& names) {
  for (const v1::Template& pattern : templates) {
    for (const v1::Template::Part& part : pattern.parts()) {
      // Python, which is asked for its packages, is looked up in PATH.
      names.insert(part.fact() == fact::kSitePackages ? "PATH" : part.variable());
    }
  }
}

// Those that it reads or changes.
void CollectVariables(const Rule& rule, std::set<std::string>& names) {
  names.insert(rule.name());
  CollectVariables(rule.values(), names);
  for (const Rule::Branch& branch : rule.branches()) {
    CollectVariables(branch.when().files(), names);
    for (const Rule& inner : branch.rules()) CollectVariables(inner, names);
  }
}

bool IsPlain(const Rule& rule) {
  return rule.action() == Rule::ACTION_UNSET ||
         (rule.action() == Rule::ACTION_SET &&
          std::ranges::all_of(rule.values(0).parts(), &v1::Template::Part::has_text));
}

}  // namespace

absl::Status ReadEnv(const YamlValue& section, const TemplateReader& reader, v1::Program& program) {
  return EnvReader(reader).ReadSection(section, *program.mutable_rules());
}

absl::Status ReadUnset(const YamlValue& section, v1::Program& program) {
  for (const YamlValue& item : section.Several()) {
    ASSIGN_OR_RETURN(const std::string name, item.Text());
    RETURN_IF_ERROR(AddEdit(item, Rule::ACTION_UNSET, name, *program.mutable_rules()).status());
  }
  return absl::OkStatus();
}

absl::Status ReadSetup(const YamlValue& section, const TemplateReader& reader,
                       v1::Program& program) {
  for (const YamlValue& item : section.Several()) {
    v1::SetupScript& script = *program.add_setup();
    RETURN_IF_ERROR(ReadScript(item, reader, script));
    RETURN_IF_ERROR(CheckKnownBeforeSetup(item, script.words()));
    RETURN_IF_ERROR(CheckKnownBeforeSetup(item, script.when().files()));
  }
  return absl::OkStatus();
}

void SettleRules(v1::Program& program) {
  std::set<std::string> from_flags;
  for (const v1::Variable& variable : program.variables()) {
    if (variable.origin() == v1::ORIGIN_EXPLICIT) from_flags.insert(variable.name());
  }
  Rules rules = std::move(*program.mutable_rules());
  program.clear_rules();
  DropEdits(from_flags, rules);

  // A plain variable takes effect before all rules, so it may pass only those that ignore it.
  std::set<std::string> involved;
  for (Rule& rule : rules) {
    if (!IsPlain(rule) || involved.contains(rule.name())) {
      CollectVariables(rule, involved);
      *program.add_rules() = std::move(rule);
      continue;
    }
    v1::Variable& variable =
        AddVariable(*program.mutable_variables(), v1::ORIGIN_EXPLICIT, rule.name(), "");
    variable.set_unset(rule.action() == Rule::ACTION_UNSET);
    variable.set_secret(rule.secret());
    for (const v1::Template& value : rule.values()) {
      for (const v1::Template::Part& part : value.parts()) *variable.mutable_value() += part.text();
    }
  }
}

const std::vector<std::string>& KnownArchitectures() {
  static const std::vector<std::string> kNames = {"x86_64",  "aarch64", "ppc64le",
                                                  "riscv64", "s390x",   "loongarch64"};
  return kNames;
}

const std::vector<std::string>& KnownVendors() {
  static const std::vector<std::string> kNames = {"nvidia", "ascend", "amd", "none"};
  return kNames;
}

}  // namespace coord::cli
