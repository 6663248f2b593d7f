#include "common/flags/man_page.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace coord {
namespace {

// Quotes and dashes stay as they are typed, so that examples can be copied.
std::string Roff(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"\\", "\\e"},
                                    {"-", "\\-"},
                                    {"'", "\\(aq"},
                                    {"`", "\\(ga"},
                                    {"~", "\\(ti"},
                                    {"^", "\\(ha"}});
}

// The mark keeps a leading dot from being a request.
std::string Line(absl::string_view text) { return absl::StrCat("\\&", Roff(text), "\n"); }

// Indented lines are examples and tables, and keep their layout.
std::string Prose(absl::string_view text) {
  std::string roff;
  bool verbatim = false;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
    if (absl::StartsWith(line, " ") != verbatim) {
      verbatim = !verbatim;
      roff += verbatim ? ".nf\n" : ".fi\n";
    }
    roff += line.empty() ? ".PP\n" : Line(line);
  }
  return roff + (verbatim ? ".fi\n" : "");
}

bool IsPositional(const Flags::Option& option) { return !absl::StartsWith(option.names, "-"); }

std::string Term(const Flags::Option& option) {
  if (IsPositional(option)) return absl::StrCat("\\fI", Roff(option.names), "\\fR");
  std::string term =
      absl::StrCat("\\fB", Roff(absl::StrReplaceAll(option.names, {{",", ", "}})), "\\fR");
  if (!option.value_name.empty()) absl::StrAppend(&term, " \\fI", Roff(option.value_name), "\\fR");
  return term;
}

}  // namespace

std::string ManPage::Format() const {
  const std::string name = Roff(absl::StrReplaceAll(command, {{" ", "-"}}));
  const absl::string_view summary = absl::StripSuffix(description, ".");
  std::string roff =
      absl::StrCat(".TH ", absl::StrReplaceAll(absl::AsciiStrToUpper(command), {{" ", "-"}}),
                   " 1 \"\" \"coord ", kVersion, "\"\n.nh\n.ad l\n.SH NAME\n", name, " \\- ",
                   Roff(summary), "\n.SH SYNOPSIS\n\\fB", Roff(command), "\\fR [\\fIOPTIONS\\fR]");
  for (const Flags::Option& option : options) {
    if (option.required) {
      absl::StrAppend(&roff, " ", Term(option));
    } else if (IsPositional(option)) {
      absl::StrAppend(&roff, " [", Term(option), "]");
    }
  }
  absl::StrAppend(&roff, rest.empty() ? "" : " ", Roff(rest), "\n");
  if (!footer.empty()) absl::StrAppend(&roff, ".SH DESCRIPTION\n", Prose(footer));
  roff += ".SH OPTIONS\n";
  for (const Flags::Option& option : options) {
    absl::StrAppend(&roff, ".TP\n", Term(option), "\n", Line(option.help));
  }
  return roff + ".SH SEE ALSO\n.BR coord\\-agent (1),\n.BR coordctl (1),\n.BR coordd (1).\n" +
         "The manual is installed in share/doc/coord.\n";
}

}  // namespace coord
