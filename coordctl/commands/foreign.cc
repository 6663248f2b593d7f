#include "coordctl/commands/foreign.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/job/conventions.h"
#include "common/os/process.h"
#include "common/text/display.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

bool IsOneOf(absl::string_view name, absl::string_view names) {
  const std::vector<absl::string_view> each = absl::StrSplit(names, absl::ByAnyChar(", "));
  return std::ranges::count(each, name) > 0;
}

}  // namespace

std::optional<int> TranslateForLaunch(const Dialect& dialect, const Flags& launch_flags,
                                      const Context& context, Arguments& arguments) {
  std::vector<NativeFlag> native_flags;
  for (const Flags::Option& option : launch_flags.options())
    native_flags.push_back({option.names, !option.value_name.empty()});
  // These came before the command's name, and the translation depends on them.
  if (context.connection.local) arguments.insert(arguments.begin(), "--local");
  if (!context.connection.config.empty())
    arguments.insert(arguments.begin(), {"--config", context.connection.config});

  absl::StatusOr<Arguments> translated =
      Translate(dialect, arguments, ToMap(CurrentEnvironment()), native_flags);
  if (!translated.ok()) {
    Say(translated.status().message());
    return kExitLauncherError;
  }
  if (*translated == Arguments{"--help"})
    return Print(Describe(dialect)).ok() ? 0 : kExitLauncherError;
  arguments = *std::move(translated);
  if (std::count(arguments.begin(), std::ranges::find(arguments, "--"), "--dry-run") > 0) {
    std::string line = "this is: coordctl launch";
    for (const std::string& word : arguments) absl::StrAppend(&line, " ", ShellWord(word));
    Say(line);
  }
  return std::nullopt;
}

bool RefuseForeignFlag(const Flags& launch_flags, const Arguments& arguments) {
  const std::vector<Flags::Option>& options = launch_flags.options();
  for (size_t i = 0; i < arguments.size() && arguments[i] != "--" && arguments[i].starts_with('-');
       ++i) {
    const std::string given = arguments[i].substr(0, arguments[i].find('='));
    const auto own = std::ranges::find_if(
        options, [&](const Flags::Option& option) { return IsOneOf(given, option.names); });
    if (own != options.end()) {
      if (!own->value_name.empty() && given == arguments[i]) ++i;
      continue;
    }
    const std::string name = absl::StrReplaceAll(given, {{"_", "-"}});
    for (const Dialect* dialect : {&Torchrun(), &Mpirun()}) {
      for (const ForeignFlag& flag : dialect->flags) {
        if (flag.treatment == ForeignFlag::kRefuse || !IsOneOf(name, flag.names)) continue;
        Say("launch has no option ", Quoted(given), ", but coordctl ", dialect->name,
            " takes it; or see coordctl launch --help");
        return true;
      }
    }
  }
  return false;
}

void WarnOfLauncher(const Arguments& command) {
  if (command.empty()) return;
  const std::string program = command[0].substr(command[0].rfind('/') + 1);
  for (const Dialect* dialect : {&Torchrun(), &Mpirun(), &Horovodrun()}) {
    if (program == dialect->name)
      Say("each rank will start its own ", program, "; to replace it, use coordctl ", program);
  }
}

void DeclareForCompletion(const Dialect& dialect, Flags& flags) {
  for (const ForeignFlag& flag : dialect.flags) {
    if (flag.treatment == ForeignFlag::kRefuse) continue;
    flags.Add(absl::StrReplaceAll(flag.names, {{" ", ","}}), flag.values > 0 ? "FILE" : "",
              flag.text, nullptr);
  }
}

}  // namespace coord::cli
