#include "common/job/environment_rules.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/job/conventions.h"
#include "common/text/display.h"

namespace coord {
namespace {

using Rule = v1::EnvironmentRule;
using Text = RuleEvaluator::Text;

// Those of ORIGIN_ACCOUNT, which the executor adds.
constexpr absl::string_view kAccountVariables[] = {"HOME", "LOGNAME", "PATH",
                                                   "PWD",  "SHELL",   "USER"};

Text Hole(absl::string_view name) { return {absl::StrCat("${", name, "}"), true}; }

template <typename Strings>
bool Allows(const Strings& choices, const std::string& actual) {
  return choices.empty() || std::ranges::count(choices, actual) > 0;
}

std::string Spelling(const v1::Template::Part& part) {
  if (part.has_text()) return absl::StrReplaceAll(part.text(), {{"$", "$$"}});
  return absl::StrCat("${", part.fact(), part.variable(), part.has_fallback() ? ":-" : "",
                      part.fallback(), "}");
}

std::string Spellings(const google::protobuf::RepeatedPtrField<v1::Template>& patterns,
                      absl::string_view separator) {
  return absl::StrJoin(patterns, separator, [](std::string* text, const v1::Template& pattern) {
    *text += coord::Spelling(pattern);
  });
}

// Such a rule can be followed twice.
bool IsFreshValue(const Rule& rule) {
  return rule.action() == Rule::ACTION_SET && !rule.values().empty() &&
         std::ranges::count(rule.values(0).parts(), rule.name(), &v1::Template::Part::variable) ==
             0;
}

// Empty if it always holds.
std::string Describe(const v1::NodeCondition& when) {
  std::vector<std::string> clauses;
  if (!when.vendors().empty())
    clauses.push_back("the vendor is " + absl::StrJoin(when.vendors(), " or "));
  if (!when.architectures().empty())
    clauses.push_back("the architecture is " + absl::StrJoin(when.architectures(), " or "));
  for (const v1::Template& file : when.files())
    clauses.push_back(coord::Spelling(file) + " exists");
  return absl::StrJoin(clauses, " and ");
}

std::string DescribeEdit(const Rule& rule) {
  const std::string values = rule.secret() ? "(hidden)" : Spellings(rule.values(), ":");
  if (rule.action() == Rule::ACTION_SET) return absl::StrCat("set ", rule.name(), "=", values);
  if (rule.action() == Rule::ACTION_UNSET) return "unset " + rule.name();
  return absl::StrCat(rule.action() == Rule::ACTION_PREPEND ? "prepend to " : "append to ",
                      rule.name(), ": ", values);
}

void Describe(const Rule& rule, const std::string& indent, std::vector<std::string>& lines) {
  if (rule.action() != Rule::ACTION_CHOOSE) return lines.push_back(indent + DescribeEdit(rule));
  const char* lead = "if ";
  for (const Rule::Branch& branch : rule.branches()) {
    const std::string when = Describe(branch.when());
    lines.push_back(absl::StrCat(indent, when.empty() ? "else" : lead + when, ":"));
    for (const Rule& inner : branch.rules()) Describe(inner, indent + "  ", lines);
    lead = "else if ";
  }
}

}  // namespace

RuleEvaluator::RuleEvaluator(const v1::Task& task, std::optional<int> local_rank,
                             const NodeProbe* node)
    : task_(task), local_rank_(local_rank), node_(node) {
  const Variables none;
  for (const v1::Variable* variable :
       ResolveEnvironment({node != nullptr ? &node->account : &none, &task.program().variables(),
                           local_rank ? &task.ranks(*local_rank).variables() : &none})) {
    current_.emplace_hint(current_.end(), variable->name(), variable);
  }
}

absl::StatusOr<Variables> RuleEvaluator::ApplyRules() {
  RETURN_IF_ERROR(Apply(task_.program().rules()));
  Variables variables;
  for (const auto& [name, variable] : changed_) *variables.Add() = variable;
  return variables;
}

void RuleEvaluator::ApplyRulesForSetup() {
  before_setup_ = true;
  Apply(task_.program().rules()).IgnoreError();
  before_setup_ = false;
}

absl::Status RuleEvaluator::Apply(const Rules& rules) {
  for (const Rule& rule : rules) {
    if (before_setup_) {
      // What cannot be worked out yet fails here, and has its turn after the scripts.
      if (rule.action() == Rule::ACTION_CHOOSE) Choose(rule).IgnoreError();
      if (IsFreshValue(rule)) Edit(rule).IgnoreError();
      continue;
    }
    RETURN_IF_ERROR(rule.action() == Rule::ACTION_CHOOSE ? Choose(rule)
                                                         : WithContext(Edit(rule), rule.place()));
  }
  return absl::OkStatus();
}

absl::Status RuleEvaluator::Choose(const Rule& rule) {
  bool undecided = false;
  for (const Rule::Branch& branch : rule.branches()) {
    const absl::StatusOr<std::optional<bool>> holds = Holds(branch.when());
    RETURN_IF_ERROR(WithContext(holds.status(), rule.place()));
    if (*holds == false) continue;
    if (*holds == true && !undecided) return Apply(branch.rules());
    LeaveToNode(branch.rules());
    if (*holds == true) break;
    undecided = true;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<bool>> RuleEvaluator::Holds(const v1::NodeCondition& condition) {
  using Answer = std::optional<bool>;
  ASSIGN_OR_RETURN(const Text vendor, Fact(fact::kVendor));
  if (!Allows(condition.vendors(), vendor.value)) return Answer(false);
  if (node_ == nullptr)
    return condition.architectures().empty() && condition.files().empty() ? Answer(true) : Answer();
  if (!Allows(condition.architectures(), node_->architecture)) return Answer(false);
  for (const v1::Template& file : condition.files()) {
    ASSIGN_OR_RETURN(const Text path, Expand(file));
    if (!node_->exists(path.value)) return Answer(false);
  }
  return Answer(true);
}

absl::Status RuleEvaluator::Edit(const Rule& rule) {
  if (rule.action() == Rule::ACTION_UNSET) {
    Change(rule.name(), {}).set_unset(true);
    return absl::OkStatus();
  }
  if (rule.values().empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(Text text,
                   rule.action() == Rule::ACTION_SET ? Expand(rule.values(0)) : Extended(rule));
  if (rule.action() == Rule::ACTION_SET || !text.value.empty()) {
    text.secret |= rule.secret();
    Change(rule.name(), std::move(text));
  }
  return absl::OkStatus();
}

// Adds no empty entry, which would mean the working directory, and no entry a second time.
absl::StatusOr<Text> RuleEvaluator::Extended(const Rule& rule) {
  const Text before = Lookup(rule.name()).value_or(Text());
  RETURN_IF_ERROR(Spend(before.value.size()));
  bool has_holes = before.has_holes;
  std::vector<std::string> entries;
  if (!before.value.empty()) entries = absl::StrSplit(before.value, ':');

  const bool prepend = rule.action() == Rule::ACTION_PREPEND;
  absl::flat_hash_set<std::string> seen;
  if (!prepend) seen.insert(entries.begin(), entries.end());
  std::vector<std::string> added;
  for (const v1::Template& pattern : rule.values()) {
    ASSIGN_OR_RETURN(const Text text, Expand(pattern));
    has_holes |= text.has_holes;
    for (const absl::string_view entry : absl::StrSplit(text.value, ':', absl::SkipEmpty())) {
      if (seen.emplace(entry).second) added.emplace_back(entry);
    }
  }
  if (prepend) std::erase_if(entries, [&](const std::string& old) { return seen.contains(old); });
  entries.insert(prepend ? entries.begin() : entries.end(), added.begin(), added.end());
  return Text{absl::StrJoin(entries, ":"), has_holes};
}

void RuleEvaluator::LeaveToNode(const Rules& rules) {
  for (const Rule& rule : rules) {
    if (rule.action() != Rule::ACTION_CHOOSE) Change(rule.name(), {.has_holes = true});
    for (const Rule::Branch& branch : rule.branches()) LeaveToNode(branch.rules());
  }
}

v1::Variable& RuleEvaluator::Change(const std::string& name, Text text) {
  auto& [stable_name, variable] = *changed_.insert_or_assign(name, v1::Variable()).first;
  variable.set_name(name);
  variable.set_value(std::move(text.value));
  variable.set_origin(v1::ORIGIN_EXPLICIT);
  variable.set_decided_on_node(text.has_holes);
  variable.set_secret(text.secret);
  current_[stable_name] = &variable;
  return variable;
}

absl::StatusOr<Text> RuleEvaluator::Expand(const v1::Template& pattern) {
  Text whole;
  for (const v1::Template::Part& part : pattern.parts()) {
    ASSIGN_OR_RETURN(const Text text, ExpandPart(part));
    RETURN_IF_ERROR(Spend(text.value.size()));
    whole.value += text.value;
    whole.has_holes |= text.has_holes;
    whole.secret |= text.secret;
  }
  return whole;
}

absl::StatusOr<Text> RuleEvaluator::ExpandPart(const v1::Template::Part& part) {
  if (part.has_text()) return Text{part.text()};
  if (part.has_fact()) return Fact(part.fact());
  const std::optional<Text> text = Lookup(part.variable());
  if (!part.has_fallback()) {
    if (text) return *text;
    const std::string name = Printable(part.variable());
    return absl::NotFoundError(
        absl::StrCat(name, " is not set; if it may be missing, write ${", name, ":-}"));
  }
  if (!text || text->value.empty()) return Text{part.fallback()};
  return text->has_holes ? Text{Spelling(part), true} : *text;
}

absl::StatusOr<Text> RuleEvaluator::Fact(const std::string& name) const {
  if (const auto planned = task_.facts().find(name); planned != task_.facts().end())
    return Text{planned->second};
  if (local_rank_ && name == fact::kRank)
    return Text{absl::StrCat(task_.ranks(*local_rank_).rank())};
  if (local_rank_ && name == fact::kLocalRank) {
    // A user's rank table may have changed it.
    const auto& own = task_.ranks(*local_rank_).variables();
    const auto latest = std::find_if(own.rbegin(), own.rend(), [](const v1::Variable& variable) {
      return variable.name() == "LOCAL_RANK";
    });
    return Text{latest == own.rend() ? absl::StrCat(*local_rank_) : latest->value()};
  }
  if (node_ == nullptr) return Hole(name);
  if (name == fact::kArch) return Text{node_->architecture};
  if (name == fact::kUpload) return Text{node_->upload_directory};
  if (name == fact::kSitePackages && !before_setup_) {
    ASSIGN_OR_RETURN(std::string directory, node_->site_packages(Environment()));
    return Text{std::move(directory)};
  }
  return absl::UnimplementedError(
      absl::StrCat("this agent does not know ${", Printable(name), "}; upgrade it"));
}

std::optional<Text> RuleEvaluator::Lookup(const std::string& name) const {
  const auto found = current_.find(name);
  const v1::Variable* variable = found == current_.end() ? nullptr : found->second;
  if (variable != nullptr && variable->unset()) return std::nullopt;
  const bool has_setup = !task_.program().setup().empty();
  if (variable == nullptr) {
    const bool may_appear = has_setup || std::ranges::count(kAccountVariables, name) > 0;
    return node_ == nullptr && may_appear ? std::optional(Hole(name)) : std::nullopt;
  }
  const bool withheld = variable->secret() || variable->origin() == v1::ORIGIN_INHERITED ||
                        (has_setup && variable->origin() < v1::ORIGIN_GENERATED) ||
                        (variable->decided_on_node() && variable->value().empty());
  if (node_ == nullptr && withheld) return Hole(name);
  return Text{variable->value(), variable->decided_on_node(),
              variable->secret() || variable->origin() == v1::ORIGIN_INHERITED};
}

// A value that refers to itself twice doubles with each rule.
absl::Status RuleEvaluator::Spend(size_t bytes) {
  bytes_made_ += bytes;
  if (bytes_made_ <= kMaxProgramBytes) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("the values add up to more than the limit of ", FormatBytes(kMaxProgramBytes)));
}

std::vector<std::string> RuleEvaluator::Environment() const {
  std::vector<std::string> entries;
  for (const auto& [name, variable] : current_) {
    if (!variable->unset()) entries.push_back(absl::StrCat(name, "=", variable->value()));
  }
  return entries;
}

std::string Spelling(const v1::Template& pattern) {
  return absl::StrJoin(pattern.parts(), "", [](std::string* text, const v1::Template::Part& part) {
    *text += Spelling(part);
  });
}

std::vector<std::string> DescribeNodeSteps(const v1::Program& program) {
  std::vector<std::string> lines;
  for (const v1::SetupScript& script : program.setup()) {
    const std::string when = Describe(script.when());
    if (!when.empty()) lines.push_back(absl::StrCat("if ", when, ":"));
    lines.push_back(
        absl::StrCat(when.empty() ? "" : "  ", "source ", Spellings(script.words(), " ")));
  }
  for (const Rule& rule : program.rules()) Describe(rule, "", lines);
  for (std::string& line : lines) line = Printable(line);
  return lines;
}

}  // namespace coord
