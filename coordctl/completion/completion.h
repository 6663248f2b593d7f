// What the shells offer at a Tab. Their scripts only ask `coordctl __complete WORD...`.
#pragma once

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/flags/flags.h"

namespace coord::cli {

struct Grammar {
  std::string command;  // "ranktable generate"; empty for what comes before a command's name.
  std::string summary;
  std::vector<Flags::Option> options;  // They are never set.
  bool runs_program = false;           // The first word after its flags names a program.
};

// `words` follow "coordctl", and the last is the one being typed. The answer's first line is
// "commands" or "words", and then come lines of WORD, a tab and its help. Or it is "files",
// "directories" or "programs", which the shell finds itself. `grammars` starts with the empty one.
std::string Complete(absl::Span<const Grammar> grammars, absl::Span<const std::string> words);

absl::StatusOr<std::string> CompletionScript(absl::string_view shell);

}  // namespace coord::cli
