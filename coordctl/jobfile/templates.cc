#include "coordctl/jobfile/templates.h"

#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/job/environment_rules.h"
#include "common/text/display.h"
#include "common/text/suggestion.h"
#include "coordctl/jobfile/document.h"

namespace coord::cli {
namespace {

using Part = v1::Template::Part;

constexpr char kFileDirectory[] = "file_dir";  // The one fact that no node is asked for.
// In a value that holds more than a path, these end one.
constexpr char kAfterPath[] = " \t\r\n:;,=?&|\"'()[]{}<>";

void AddText(absl::string_view text, v1::Template& pattern) {
  if (text.empty()) return;
  const bool continues = !pattern.parts().empty() && pattern.parts().rbegin()->has_text();
  Part& part = continues ? *pattern.mutable_parts()->rbegin() : *pattern.add_parts();
  absl::StrAppend(part.mutable_text(), text);
}

// What stands between "${" and "}". Lower-case names are coord's, so that a slip is caught here.
absl::StatusOr<Part> ParseHole(absl::string_view inside) {
  const std::vector<std::string> facts = {
      fact::kRank, fact::kLocalRank, fact::kWorldSize,    fact::kLocalWorldSize,
      fact::kNode, fact::kNodeRank,  fact::kNodes,        fact::kJobId,
      fact::kArch, fact::kVendor,    fact::kSitePackages, kFileDirectory};
  Part part;
  const std::vector<absl::string_view> halves = absl::StrSplit(inside, absl::MaxSplits(":-", 1));
  absl::string_view name = halves[0];
  if (halves.size() > 1) part.set_fallback(std::string(halves[1]));
  const bool is_variable =
      absl::ConsumePrefix(&name, "env.") || std::ranges::any_of(name, absl::ascii_isupper);
  if (!IsVariableName(name) || absl::StrContains(part.fallback(), '$')) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(absl::StrCat("${", inside, "}")),
                                                   " is neither ${NAME} nor ${NAME:-plain text}"));
  }
  if (is_variable) {
    part.set_variable(std::string(name));
  } else if (std::ranges::count(facts, name) > 0) {
    part.set_fact(std::string(name));
  } else {
    return absl::InvalidArgumentError(absl::StrCat("unknown value ${", name,
                                                   "} (a variable of that name is ${env.", name,
                                                   "})", Suggestion(name, facts)));
  }
  return part;
}

absl::StatusOr<v1::Template> Parse(absl::string_view text) {
  v1::Template pattern;
  for (size_t dollar = 0; (dollar = text.find('$')) != absl::string_view::npos;) {
    AddText(text.substr(0, dollar), pattern);
    text.remove_prefix(dollar + 1);
    if (absl::ConsumePrefix(&text, "{")) {
      const size_t end = text.find('}');
      if (end == absl::string_view::npos) return absl::InvalidArgumentError("a ${ has no }");
      ASSIGN_OR_RETURN(*pattern.add_parts(), ParseHole(text.substr(0, end)));
      text.remove_prefix(end + 1);
    } else if (!text.empty() &&
               (absl::ascii_isalpha(text[0]) || absl::StrContains("_(", text[0]))) {
      return absl::InvalidArgumentError(
          absl::StrCat("no shell reads ", Quoted(absl::StrCat("$", text)),
                       "; write ${NAME} for a variable, or $$ for a dollar sign"));
    } else {
      absl::ConsumePrefix(&text, "$");
      AddText("$", pattern);
    }
  }
  AddText(text, pattern);
  return pattern;
}

// The root is "". Links are resolved only here, where they matter: other hosts may share a link's
// name and not its target's.
std::string ParentOf(std::string path) {
  struct stat facts {};
  char target[PATH_MAX];
  if (lstat(path.c_str(), &facts) == 0 && S_ISLNK(facts.st_mode) &&
      realpath(path.c_str(), target) != nullptr) {
    path = target;
  }
  return path.substr(0, path.rfind('/'));
}

}  // namespace

std::string JoinPath(absl::string_view directory, absl::string_view path) {
  const std::string whole = absl::StrCat(absl::StartsWith(path, "/") ? "" : directory, "/", path);
  std::string joined;
  for (const absl::string_view name : absl::StrSplit(whole, '/', absl::SkipEmpty())) {
    if (name == "..") {
      joined = ParentOf(joined);
    } else if (name != ".") {
      absl::StrAppend(&joined, "/", name);
    }
  }
  return joined.empty() ? "/" : joined;
}

std::optional<std::string> PathWithin(absl::string_view directory, absl::string_view path) {
  if (directory.empty() || !absl::ConsumePrefix(&path, absl::StripSuffix(directory, "/")))
    return std::nullopt;
  if (!path.empty() && path[0] != '/') return std::nullopt;
  return std::string(path);
}

absl::StatusOr<v1::Template> TemplateReader::Read(absl::string_view text) const {
  return Expand(text, /*is_path=*/false);
}

absl::StatusOr<v1::Template> TemplateReader::ReadPath(absl::string_view text) const {
  if (text.empty()) return absl::InvalidArgumentError("a path is empty");
  std::string path(text);
  if (text == "~" || absl::StartsWith(text, "~/")) {
    path = absl::StrCat("${HOME}", text.substr(1));
  } else if (text[0] != '/' && text[0] != '$') {
    path = absl::StrCat("${", kFileDirectory, "}/", text);
  }
  return Expand(path, /*is_path=*/true);
}

absl::StatusOr<v1::Template> TemplateReader::Expand(absl::string_view text, bool is_path) const {
  ASSIGN_OR_RETURN(const v1::Template written, Parse(text));
  v1::Template pattern;
  for (int i = 0; i < written.parts_size(); ++i) {
    if (written.parts(i).has_text()) {
      AddText(written.parts(i).text(), pattern);
    } else if (written.parts(i).fact() != kFileDirectory) {
      *pattern.add_parts() = written.parts(i);
    } else if (i + 1 == written.parts_size() || !written.parts(i + 1).text().starts_with('/')) {
      AddPath(directory_, "", pattern);
    } else {
      // Whether the path is in the upload depends on how it goes on.
      const std::string& rest = written.parts(++i).text();
      size_t end = std::min(is_path ? rest.size() : rest.find_first_of(kAfterPath), rest.size());
      // A hole may complete the last name, and a program may add one to a final slash.
      const bool before_hole = end == rest.size() && i + 1 < written.parts_size();
      if (before_hole || (!is_path && rest[end - 1] == '/')) end = rest.rfind('/', end - 1);
      AddPath(JoinPath(directory_, "." + rest.substr(0, end)), rest.substr(end), pattern);
    }
  }
  return pattern;
}

void TemplateReader::AddPath(const std::string& path, const std::string& tail,
                             v1::Template& pattern) const {
  std::optional<std::string> uploaded = PathWithin(upload_, path);
  // The tail may complete the upload's own name, as in "my code".
  uploaded = uploaded ? *uploaded + tail : PathWithin(upload_, path + tail);
  if (uploaded) pattern.add_parts()->set_fact(fact::kUpload);
  AddText(uploaded.value_or(path + tail), pattern);
}

std::vector<absl::string_view> SplitPathList(absl::string_view text) {
  std::vector<absl::string_view> entries;
  size_t start = 0;
  bool in_hole = false;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ':' && !in_hole)) {
      if (i > start) entries.push_back(text.substr(start, i - start));
      start = i + 1;
    } else if (text[i] == '}' || text.substr(i, 2) == "${") {
      in_hole = text[i] == '$';
    }
  }
  return entries;
}

bool IsVariableName(absl::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_.-", c);
  });
}

}  // namespace coord::cli
