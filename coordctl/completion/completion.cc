#include "coordctl/completion/completion.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text/display.h"
#include "scripts.h"

namespace coord::cli {
namespace {

using Choices = std::map<std::string, std::string>;  // Each word's help.

std::string Offer(std::string kind, const Choices& choices, absl::string_view typed) {
  for (const auto& [word, help] : choices) {
    if (absl::StartsWith(word, typed)) absl::StrAppend(&kind, "\n", word, "\t", help);
  }
  return kind + "\n";
}

bool IsFlag(absl::string_view word) { return absl::StartsWith(word, "-"); }

// A value's name says what it is: FILE or DIR, or choices in lower case as in "N|all".
std::string OfferValues(const Flags::Option& option, absl::string_view typed) {
  for (const char* name : {"FILE", "OUT", "PATH"}) {
    if (absl::StrContains(option.value_name, name)) return "files\n";
  }
  if (absl::StrContains(option.value_name, "DIR")) return "directories\n";
  Choices choices;
  for (const absl::string_view choice : absl::StrSplit(option.value_name, '|', absl::SkipEmpty())) {
    if (absl::ascii_islower(choice[0])) choices.emplace(choice, "");
  }
  return Offer("words", choices, typed);
}

// Follows the words that have been typed in full.
class CommandLine {
 public:
  explicit CommandLine(absl::Span<const Grammar> grammars)
      : grammars_(grammars), grammar_(&grammars.front()) {}

  void Read(const std::string& word) {
    if (program_words_ > 0 || (flags_ended_ && grammar_->runs_program)) {
      ++program_words_;
    } else if (TakesAsValue(word)) {
      if (!awaiting_->takes_several) awaiting_ = nullptr;
    } else if (word == "--") {
      awaiting_ = nullptr;
      flags_ended_ = true;
    } else if (IsFlag(word) && !flags_ended_) {
      awaiting_ = FindValued(word);
    } else if (grammar_->command.empty()) {
      ReadName(word);
    } else {
      ++(grammar_->runs_program ? program_words_ : positionals_);
    }
  }

  std::string Complete(absl::string_view typed) const {
    if (program_words_ > 0) return "files\n";
    if (TakesAsValue(typed)) return OfferValues(*awaiting_, typed);
    if (IsFlag(typed) && !flags_ended_) return CompleteFlag(typed);
    if (grammar_->command.empty()) return CompleteName(typed);
    if (grammar_->runs_program) return "programs\n";
    size_t index = 0;
    for (const Flags::Option& option : grammar_->options) {
      if (IsFlag(option.names)) continue;
      if (index++ == positionals_ || option.takes_several) return OfferValues(option, typed);
    }
    return "words\n";
  }

 private:
  bool TakesAsValue(absl::string_view word) const {
    return awaiting_ != nullptr && !(awaiting_->takes_several && IsFlag(word));
  }

  // Null unless `flag` takes a value.
  const Flags::Option* FindValued(absl::string_view flag) const {
    for (const Flags::Option& option : grammar_->options) {
      const std::vector<absl::string_view> names = absl::StrSplit(option.names, ',');
      if (std::ranges::count(names, flag) > 0) return option.value_name.empty() ? nullptr : &option;
    }
    return nullptr;
  }

  void ReadName(const std::string& word) {
    if (name_.empty() && word == "help") return;
    const auto found = std::ranges::find(grammars_, name_ + word, &Grammar::command);
    if (found != grammars_.end()) grammar_ = &*found;
    name_ += word + " ";
  }

  std::string CompleteName(absl::string_view typed) const {
    Choices choices;
    for (const Grammar& grammar : grammars_.subspan(1)) {
      absl::string_view rest = grammar.command;
      if (!absl::ConsumePrefix(&rest, name_)) continue;
      const size_t space = rest.find(' ');
      std::string& help = choices[std::string(rest.substr(0, space))];
      absl::StrAppend(&help, help.empty() ? "" : ", ",
                      space == absl::string_view::npos ? absl::string_view(grammar.summary)
                                                       : rest.substr(space + 1));
    }
    return Offer("commands", choices, typed);
  }

  std::string CompleteFlag(absl::string_view typed) const {
    if (const size_t equals = typed.find('='); equals != absl::string_view::npos) {
      const Flags::Option* option = FindValued(typed.substr(0, equals));
      return option == nullptr ? "words\n" : OfferValues(*option, typed.substr(equals + 1));
    }
    Choices choices = {{"--help", "Show the help"}};
    for (const Flags::Option& option : grammar_->options) {
      for (const absl::string_view name : absl::StrSplit(option.names, ',')) {
        choices.emplace(name, option.help);
      }
    }
    return Offer("words", choices, typed);
  }

  const absl::Span<const Grammar> grammars_;
  const Grammar* grammar_;
  std::string name_;  // The command's words so far, each with a space after it.
  const Flags::Option* awaiting_ = nullptr;
  bool flags_ended_ = false;
  size_t positionals_ = 0;
  size_t program_words_ = 0;
};

}  // namespace

std::string Complete(absl::Span<const Grammar> grammars, absl::Span<const std::string> words) {
  CommandLine line(grammars);
  if (words.empty()) return line.Complete("");
  for (const std::string& word : words.first(words.size() - 1)) line.Read(word);
  return line.Complete(words.back());
}

absl::StatusOr<std::string> CompletionScript(absl::string_view shell) {
  if (shell == "bash") return kBashScript;
  if (shell == "fish") return kFishScript;
  if (shell == "zsh") return kZshScript;
  return absl::InvalidArgumentError(absl::StrCat(Quoted(shell), " is not bash, zsh or fish"));
}

}  // namespace coord::cli
