#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/status/status.h"

namespace coord {

inline constexpr char kVersion[] = COORD_VERSION;

// One command's flags. CLI11 parses them, behind this class because it is slow to compile.
class Flags {
 public:
  using Setter = std::function<absl::Status(const std::string&)>;

  struct Option {
    std::string names;       // "-e,--env"; without dashes, a positional argument.
    std::string value_name;  // Empty for a switch.
    std::string help;
    Setter set;
    bool required = false;
    bool repeatable = false;
    bool takes_several = false;  // As in --files a b c.
    bool comes_first = false;    // It is set before the step of FillInWith.
    // For a switch like --help: what to print instead of running the command.
    std::function<std::string()> answer;

    // Its first long name, without the dashes; empty if it has none.
    std::string Key() const;
  };

  Flags(std::string command, std::string description)
      : command_(std::move(command)), description_(std::move(description)) {}

  // The result is valid until the next flag is added.
  Option& Add(std::string names, std::string value_name, std::string help, Setter set);
  Option& Switch(std::string names, std::string help, bool& target);
  Option& Text(std::string names, std::string value_name, std::string help, std::string& target);

  // Stores what `parse`, a function from text to StatusOr, makes of the value.
  template <typename Target, typename Parser>
  Option& Parsed(std::string names, std::string value_name, std::string help, Target& target,
                 Parser parse) {
    Setter set = [&target, parse](const std::string& text) -> absl::Status {
      ASSIGN_OR_RETURN(target, parse(text));
      return absl::OkStatus();
    };
    return Add(std::move(names), std::move(value_name), std::move(help), std::move(set));
  }

  // Flags end at "--" or at the first other word. What follows goes to `words`, untouched.
  void Rest(std::string name, std::vector<std::string>& words);

  // Also takes each --some-flag from the variable `prefix`SOME_FLAG, and from the file that
  // --config names. The command line beats the file, and the file beats the environment.
  void AllowFileAndEnvironment(std::string prefix) { environment_prefix_ = std::move(prefix); }

  const std::vector<Option>& options() const { return options_; }

  // `step` runs once the command line has been read, and before its values are set. It can so give
  // the options values from elsewhere, which the command line's then follow.
  void FillInWith(std::function<absl::Status()> step) { fill_in_ = std::move(step); }

  // Whether the command line named the flag with this key.
  bool Given(const std::string& key) const { return given_.contains(key); }
  // For a subcommand: the flags that came before its name count as given, too.
  void Continue(const Flags& outer) { given_ = outer.given_; }

  const std::string& command() const { return command_; }
  std::vector<std::string>* rest() const { return rest_; }

  void SetFooter(std::string footer) { footer_ = std::move(footer); }

  // Returns nothing if the command should run. Otherwise it has printed help or an error, and
  // returns the status to exit with: 0 or `misuse_status`.
  std::optional<int> Parse(std::vector<std::string> arguments, int misuse_status = 2);

 private:
  // Moves the words after the flags from `arguments` to `rest_`.
  void SplitOffRest(std::vector<std::string>& arguments) const;
  // `values` has those of each option.
  absl::Status Set(const std::vector<std::vector<std::string>>& values) const;

  std::string command_;
  std::string description_;
  std::string footer_;
  std::string environment_prefix_;
  std::vector<Option> options_;
  std::string rest_name_;
  std::vector<std::string>* rest_ = nullptr;
  std::function<absl::Status()> fill_in_;
  std::set<std::string> given_;
};

}  // namespace coord
