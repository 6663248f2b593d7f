#include "common/flags/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/flags/man_page.h"
#include "common/text/display.h"
#include "common/text/suggestion.h"

namespace coord {
namespace {

class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string rest) : rest_(std::move(rest)) { column_width(30); }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    std::string usage = Formatter::make_usage(app, std::move(name));
    if (!rest_.empty()) usage.insert(usage.size() - 1, " " + rest_);
    return "\n" + usage;
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_positional() || option->get_expected_min() == 0) return "";
    return " " + option->get_type_name();
  }

 private:
  std::string rest_;
};

constexpr char kConfigHelp[] = "Read options from lines such as: state-dir = /var/lib/coord";

// Keys may be in any case, and have underscores for dashes.
class OptionsFile : public CLI::ConfigBase {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const std::string text(std::istreambuf_iterator<char>(input), {});
    std::istringstream plain{std::string(absl::StripPrefix(text, kByteOrderMark))};
    std::vector<CLI::ConfigItem> items = ConfigBase::from_config(plain);
    for (CLI::ConfigItem& item : items) {
      item.name = absl::StrReplaceAll(absl::AsciiStrToLower(item.name), {{"_", "-"}});
    }
    return items;
  }
};

CLI::Option* Declare(CLI::App& app, const Flags::Option& option, std::vector<std::string>& values) {
  const auto set = [&values](const CLI::results_t& results) {
    values = results;
    return true;
  };
  if (option.value_name.empty()) {
    return app.add_flag_callback(
        option.names, [set] { set({""}); }, option.help);
  }
  CLI::Option* declared = app.add_option(option.names, set, option.help)
                              ->type_name(option.value_name)
                              ->required(option.required)
                              ->allow_extra_args(option.takes_several);
  return option.repeatable ? declared->take_all() : declared->take_last();
}

// `words` are those that no option took. Of `--tail 3 7`, the flag is the mistake, and not the 7.
std::string DescribeUnexpected(const std::vector<std::string>& words,
                               const std::vector<Flags::Option>& options) {
  const auto flag = std::ranges::find_if(words, [](const std::string& word) {
    return word.starts_with('-') && word.find_first_not_of('-') != std::string::npos;
  });
  if (flag == words.end()) return "it does not take the argument " + Quoted(words.back());
  const std::string name = flag->substr(0, flag->find('='));
  std::vector<std::string> names;
  for (const Flags::Option& option : options) {
    if (!option.Key().empty()) names.push_back("--" + option.Key());
  }
  return absl::StrCat("there is no option ", Quoted(name),
                      name.starts_with("--") ? DidYouMean(name, names) : "");
}

}  // namespace

std::string Flags::Option::Key() const {
  for (absl::string_view name : absl::StrSplit(names, ',')) {
    if (absl::ConsumePrefix(&name, "--")) return std::string(name);
  }
  return "";
}

Flags::Option& Flags::Add(std::string names, std::string value_name, std::string help, Setter set) {
  return options_.emplace_back(
      Option{std::move(names), std::move(value_name), std::move(help), std::move(set)});
}

Flags::Option& Flags::Switch(std::string names, std::string help, bool& target) {
  return Parsed(std::move(names), "", std::move(help), target,
                [](const std::string&) { return absl::StatusOr<bool>(true); });
}

Flags::Option& Flags::Text(std::string names, std::string value_name, std::string help,
                           std::string& target) {
  return Parsed(std::move(names), std::move(value_name), std::move(help), target,
                [](const std::string& text) { return absl::StatusOr<std::string>(text); });
}

void Flags::Rest(std::string name, std::vector<std::string>& words) {
  rest_name_ = std::move(name);
  rest_ = &words;
}

// CLI11 is never shown these words: it would split "[a,b]" and act on "++".
void Flags::SplitOffRest(std::vector<std::string>& arguments) const {
  const auto takes_value = [this](absl::string_view word) {
    return std::ranges::any_of(options_, [word](const Option& option) {
      const std::vector<absl::string_view> names = absl::StrSplit(option.names, ',');
      return !option.value_name.empty() && std::ranges::count(names, word) > 0;
    });
  };
  size_t end = 0;
  while (end < arguments.size() && arguments[end] != "--" &&
         absl::StartsWith(arguments[end], "-")) {
    end = std::min(end + (takes_value(arguments[end]) ? 2 : 1), arguments.size());
  }
  const bool separator = end < arguments.size() && arguments[end] == "--";
  // Where the usage has a "--" that is not optional by itself, a bare word is a mistake.
  if (!separator && rest_name_.starts_with("[-- ")) return;
  rest_->assign(arguments.begin() + end + (separator ? 1 : 0), arguments.end());
  arguments.resize(end);
}

absl::Status Flags::Set(const std::vector<std::vector<std::string>>& values) const {
  for (const bool first : {true, false}) {
    for (size_t i = 0; i < options_.size(); ++i) {
      const Option& option = options_[i];
      if (option.comes_first != first) continue;
      for (const std::string& value : values[i]) {
        RETURN_IF_ERROR(
            WithContext(option.set(value), option.names.substr(option.names.rfind(',') + 1)));
      }
    }
    if (first && fill_in_) RETURN_IF_ERROR(fill_in_());
  }
  return absl::OkStatus();
}

std::optional<int> Flags::Parse(std::vector<std::string> arguments, int misuse_status) {
  if (arguments == std::vector<std::string>{kManPageFlag}) {
    ManPage page{command_, description_, rest_name_, footer_, options_};
    if (!environment_prefix_.empty()) page.options.push_back({"--config", "FILE", kConfigHelp});
    std::cout << page.Format();
    return 0;
  }
  if (rest_ != nullptr) SplitOffRest(arguments);
  CLI::App app(description_, command_);
  app.formatter(std::make_shared<HelpFormatter>(rest_name_));
  app.footer(footer_);
  app.set_help_flag("-h,--help", "Show this help");
  if (!absl::StrContains(command_, " ")) {
    app.set_version_flag("--version", absl::StrCat(command_, " ", kVersion), "Show the version");
  }
  std::vector<std::vector<std::string>> values(options_.size());
  std::vector<CLI::Option*> declarations;
  for (size_t i = 0; i < options_.size(); ++i) {
    CLI::Option* declared = declarations.emplace_back(Declare(app, options_[i], values[i]));
    if (environment_prefix_.empty()) continue;
    const std::string name = absl::AsciiStrToUpper(declared->get_single_name());
    declared->envname(environment_prefix_ + absl::StrReplaceAll(name, {{"-", "_"}}));
  }
  if (!environment_prefix_.empty()) {
    app.set_config("--config", "", kConfigHelp)->type_name("FILE");
    app.config_formatter(std::make_shared<OptionsFile>());
    app.allow_config_extras(CLI::config_extras_mode::error);
  }
  const auto misuse = [&](absl::string_view message) {
    std::cerr << command_ << ": " << Printable(message) << "\nSee " << command_ << " --help\n";
    return misuse_status;
  };
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError&) {
    return misuse(DescribeUnexpected(app.remaining(), options_));
  } catch (const CLI::Error& error) {
    return misuse(error.what());
  }
  for (size_t i = 0; i < options_.size(); ++i) {
    if (declarations[i]->count() == 0) continue;
    given_.insert(options_[i].Key());
    if (!options_[i].answer) continue;
    std::cout << options_[i].answer();
    return 0;
  }
  const absl::Status status = Set(values);
  return status.ok() ? std::nullopt : std::optional(misuse(status.message()));
}

}  // namespace coord
