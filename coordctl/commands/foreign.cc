#include "coordctl/commands/foreign.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "common/job/conventions.h"
#include "common/os/process.h"
#include "common/text/display.h"
#include "coordctl/output/console.h"

namespace coord::cli {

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

void DeclareForCompletion(const Dialect& dialect, Flags& flags) {
  for (const ForeignFlag& flag : dialect.flags) {
    if (flag.treatment == ForeignFlag::kRefuse) continue;
    flags.Add(absl::StrReplaceAll(flag.names, {{" ", ","}}), flag.values > 0 ? "FILE" : "",
              flag.text, nullptr);
  }
}

}  // namespace coord::cli
