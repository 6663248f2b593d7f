#include "coordctl/migrate/dialect.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"
#include "common/text/table.h"

namespace coord::cli {
namespace {

std::vector<std::string> NamesOf(const ForeignFlag& flag) {
  return absl::StrSplit(flag.names, ' ');
}

// These launchers take one dash or two, and underscores for the dashes between words.
std::string Bare(absl::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('-'), name.size()));
  return absl::StrReplaceAll(name, {{"_", "-"}});
}

template <typename Predicate>
std::vector<const ForeignFlag*> FlagsWhere(const Dialect& dialect, Predicate matches) {
  std::vector<const ForeignFlag*> found;
  for (const ForeignFlag& flag : dialect.flags) {
    if (std::ranges::any_of(NamesOf(flag), matches)) found.push_back(&flag);
  }
  return found;
}

class Reader {
 public:
  Reader(const Dialect& dialect, const std::vector<NativeFlag>& native_flags, Draft& draft)
      : dialect_(dialect), native_flags_(native_flags), draft_(draft) {}

  // Takes a flag and its values from the front of `words`.
  absl::Status TakeFlag(absl::Span<const std::string>& words) {
    const Arguments parts = absl::StrSplit(words.front(), absl::MaxSplits('=', 1));
    words.remove_prefix(1);
    GivenFlag given{.spelling = parts[0], .values = {parts.begin() + 1, parts.end()}};
    const std::string bare = Bare(given.spelling);
    // In order of precedence, so that MPICH's -env and launch's --env are both within reach.
    auto foreign = FlagsWhere(dialect_, [&](const auto& name) { return name == given.spelling; });
    const NativeFlag* native = foreign.empty() ? FindNative(given.spelling) : nullptr;
    if (foreign.empty())
      foreign = FlagsWhere(dialect_, [&](const auto& name) { return Bare(name) == bare; });
    if (foreign.empty() && dialect_.abbreviates) {
      foreign = FlagsWhere(dialect_,
                           [&](const auto& name) { return absl::StartsWith(Bare(name), bare); });
    }
    if (native == nullptr && foreign.size() != 1) {
      return absl::InvalidArgumentError(absl::StrCat(Quoted(given.spelling),
                                                     " is not supported; coordctl ", dialect_.name,
                                                     " --help lists the flags that are"));
    }
    const size_t count = native != nullptr ? (native->takes_value ? 1 : 0) : foreign[0]->values;
    for (; given.values.size() < count && !words.empty(); words.remove_prefix(1))
      given.values.push_back(words.front());
    if (given.values.size() != count)
      return given.Refusal(count == 0 ? "it takes no value" : "it takes " + Count(count, "value"));
    if (native == nullptr) {
      foreign_.emplace_back(foreign[0], std::move(given));
    } else {
      draft_.native.push_back(native->names.substr(native->names.rfind(',') + 1));
      draft_.native.insert(draft_.native.end(), given.values.begin(), given.values.end());
    }
    return absl::OkStatus();
  }

  // For the flags that the command line left out.
  void TakeVariables() {
    for (const ForeignFlag& flag : dialect_.flags) {
      const std::string name =
          dialect_.variable_prefix +
          absl::StrReplaceAll(absl::AsciiStrToUpper(Bare(NamesOf(flag)[0])), {{"-", "_"}});
      const auto variable = draft_.environment.find(name);
      if (variable == draft_.environment.end() || variable->second.empty() ||
          std::ranges::count(foreign_, &flag, &Use::first) > 0) {
        continue;
      }
      if (flag.values > 0) {
        foreign_.emplace_back(&flag, GivenFlag{.spelling = name, .values = {variable->second}});
      } else if (variable->second != "0") {
        foreign_.emplace_back(&flag, GivenFlag{.spelling = name});
      }
    }
  }

  absl::Status Apply() {
    for (auto& [flag, given] : foreign_) {
      given.name = NamesOf(*flag)[0];
      if (flag->treatment == ForeignFlag::kRefuse)
        return given.Refusal(absl::StrCat("it is not supported; ", flag->text));
      if (flag->treatment == ForeignFlag::kRead) draft_.read.push_back(given);
      if (flag->treatment != ForeignFlag::kRename) continue;
      draft_.Add({flag->text});
      draft_.Add(given.values);
    }
    return absl::OkStatus();
  }

 private:
  using Use = std::pair<const ForeignFlag*, GivenFlag>;

  const NativeFlag* FindNative(absl::string_view spelling) const {
    for (const NativeFlag& flag : native_flags_) {
      for (const absl::string_view name : absl::StrSplit(flag.names, ',')) {
        if (name == spelling) return &flag;
      }
    }
    return nullptr;
  }

  const Dialect& dialect_;
  const std::vector<NativeFlag>& native_flags_;
  Draft& draft_;
  std::vector<Use> foreign_;
};

}  // namespace

EnvironmentMap ToMap(const std::vector<std::string>& environment) {
  EnvironmentMap map;
  for (const std::string& entry : environment) {
    map.insert(std::pair<std::string, std::string>(absl::StrSplit(entry, absl::MaxSplits('=', 1))));
  }
  return map;
}

absl::Status GivenFlag::Refusal(absl::string_view why) const {
  std::string text = spelling;
  for (const std::string& value : values)
    absl::StrAppend(&text, absl::StartsWith(spelling, "-") ? " " : "=", ShellWord(value));
  return absl::InvalidArgumentError(absl::StrCat(text, ": ", why));
}

const GivenFlag* Draft::Find(absl::string_view name) const {
  const auto found = std::find_if(read.rbegin(), read.rend(),
                                  [name](const GivenFlag& flag) { return flag.name == name; });
  return found == read.rend() ? nullptr : &*found;
}

bool Draft::Has(absl::string_view launch_flag) const {
  return std::ranges::count(launch, launch_flag) + std::ranges::count(native, launch_flag) > 0;
}

absl::StatusOr<Arguments> Translate(const Dialect& dialect, const Arguments& arguments,
                                    const EnvironmentMap& environment,
                                    const std::vector<NativeFlag>& native_flags) {
  Draft draft{environment};
  Reader reader(dialect, native_flags, draft);
  absl::Span<const std::string> words = arguments;
  while (!words.empty() && words[0] != "--" && absl::StartsWith(words[0], "-")) {
    if (words[0] == "-h" || words[0] == "--help") return Arguments{"--help"};
    RETURN_IF_ERROR(reader.TakeFlag(words));
  }
  if (!words.empty() && words[0] == "--") words.remove_prefix(1);
  if (words.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is nothing to run; see coordctl ", dialect.name, " --help"));
  }
  draft.command.assign(words.begin(), words.end());
  if (dialect.variable_prefix != nullptr) reader.TakeVariables();
  RETURN_IF_ERROR(reader.Apply());
  RETURN_IF_ERROR(dialect.finish(draft));
  draft.Add(draft.native);
  draft.Add({"--"});
  draft.Add(draft.command);
  return std::move(draft.launch);
}

std::string Describe(const Dialect& dialect) {
  constexpr const char* kLeads[] = {"", "", "ignored: ", "refused: "};
  std::vector<std::vector<std::string>> rows;
  for (const ForeignFlag& flag : dialect.flags) {
    rows.push_back(
        {"", absl::StrJoin(NamesOf(flag), ","), absl::StrCat(kLeads[flag.treatment], flag.text)});
  }
  return absl::StrCat(
      "Usage: coordctl ", dialect.name, " [OPTIONS] COMMAND [ARGUMENT...]\n\n",
      "Translates these flags for coordctl launch. Run it once, not on each node.\n",
      FormatTable(std::move(rows)),
      "\nThe other flags of launch work too, such as --ssh and --dry-run.\n");
}

}  // namespace coord::cli
