#include "coordctl/jobfile/job_file.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/job/environment_rules.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/text/display.h"
#include "common/text/suggestion.h"
#include "coordctl/jobfile/environment_section.h"
#include "coordctl/jobfile/schema.h"
#include "coordctl/jobfile/templates.h"

namespace coord::cli {
namespace {

using Kind = YamlValue::Kind;

constexpr char kYamlSuffix[] = ".yaml";
constexpr char kSiteProfiles[] = "/etc/coord/profiles";
// Beside the sections.
constexpr absl::string_view kEnvironmentKeys[] = {"interface", "no-inherit-env", "upload"};

// A path on this host, as a shell in `directory` would take it.
std::string LocalPath(const std::string& directory, absl::string_view path) {
  if (path == "~" || absl::StartsWith(path, "~/"))
    return JoinPath(UserDirectory("HOME", ""), absl::StrCat(".", path.substr(1)));
  return JoinPath(directory, path);
}

absl::StatusOr<std::string> FromHere(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string here, AbsolutePath("."));
  return JoinPath(here, path);
}

// What the command line would have given the flag, once for each time.
absl::StatusOr<std::vector<std::string>> FlagValues(const Flags::Option& option,
                                                    const YamlValue& value,
                                                    const std::string& directory) {
  const KeyShape shape = ShapeOf(option);
  if (shape.is_switch) {
    ASSIGN_OR_RETURN(const bool on, value.Truth());
    return std::vector<std::string>(on ? 1 : 0);
  }
  const bool is_map = shape.takes_map && value.kind == Kind::kMap;
  std::vector<std::string> texts;
  for (const YamlValue& item : is_map             ? absl::MakeConstSpan(value.items)
                               : shape.takes_list ? value.Several()
                                                  : absl::MakeConstSpan(&value, 1)) {
    ASSIGN_OR_RETURN(const std::string text, item.Text());
    if (shape.is_path && text.empty()) return item.Blame(absl::InvalidArgumentError("it is empty"));
    texts.push_back(is_map          ? absl::StrCat(item.key, "=", text)
                    : shape.is_path ? LocalPath(directory, text)
                                    : text);
  }
  if (option.repeatable || option.takes_several) return texts;
  return std::vector{absl::StrJoin(texts, ",")};
}

}  // namespace

void JobFile::Declare(Flags& flags) {
  AddFlag(flags, "Take the job from this YAML file; flags win over it");
  flags.Add("--file-schema", "", "Print the JSON Schema of such a file", nullptr).answer =
      [&flags] { return JobFileSchema(flags); };
}

void JobFile::DeclareForEnvironment(Flags& flags, std::vector<std::string> job_keys) {
  only_environment_ = true;
  known_keys_ = std::move(job_keys);
  AddFlag(flags, "Take the variables and setup scripts of this job file");
}

void JobFile::AddFlag(Flags& flags, std::string help) {
  Flags::Option& file =
      flags.Add("-f,--file", "FILE", std::move(help), [this](const std::string& path) {
        paths_.push_back(path);
        return absl::OkStatus();
      });
  file.repeatable = file.comes_first = true;
  flags.FillInWith([this, &flags] { return paths_.empty() ? absl::OkStatus() : Load(flags); });
}

absl::Status JobFile::Load(Flags& flags) {
  if (!only_environment_) known_keys_ = JobFileKeys(flags);
  for (const std::string& name : paths_) {
    profile_directories_.clear();
    RETURN_IF_ERROR(Read(name, name));
  }
  for (const Setting& setting : settings_) {
    if (IsSection(setting.key)) continue;
    if (only_environment_ && std::ranges::count(kEnvironmentKeys, setting.key) == 0) continue;
    const Flags::Option& option =
        *std::ranges::find(flags.options(), setting.key, &Flags::Option::Key);
    ASSIGN_OR_RETURN(const std::vector<std::string> values,
                     FlagValues(option, setting.value, setting.directory));
    if (!option.repeatable && (flags.Given(setting.key) || &setting != Last(setting.key))) continue;
    for (const std::string& value : values) RETURN_IF_ERROR(setting.value.Blame(option.set(value)));
  }
  chdir_given_ = flags.Given(section::kChdir);
  command_given_ = flags.rest() != nullptr && !flags.rest()->empty();
  if (only_environment_) return absl::OkStatus();
  if (const Setting* command = Last(section::kCommand); command != nullptr && !command_given_) {
    ASSIGN_OR_RETURN(*flags.rest(), command->value.Words());
  }
  return absl::OkStatus();
}

absl::Status JobFile::Read(const std::string& path, const std::string& name) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  struct stat facts {};
  fstat(file.get(), &facts);
  const FileId id(facts.st_dev, facts.st_ino);
  if (reading_.contains(id)) return absl::InvalidArgumentError(Quoted(name) + " includes itself");
  if (!read_.insert(id).second) return absl::OkStatus();
  if (read_.size() > kMaxJobFiles) {
    return absl::InvalidArgumentError(
        absl::StrCat("the job is made of more than the limit of ", kMaxJobFiles, " files"));
  }
  const absl::StatusOr<std::string> text = ReadAll(file.get(), kMaxDocumentBytes);
  RETURN_IF_ERROR(WithContext(text.status(), Printable(name)));
  ASSIGN_OR_RETURN(YamlValue root, ParseYaml(*text, name));
  if (root.kind == Kind::kNothing) return absl::InvalidArgumentError(Quoted(name) + " is empty");
  ASSIGN_OR_RETURN(const std::vector<std::string> keys, root.Keys(known_keys_));

  // Standard input and pipes are in no directory of their own.
  const bool piped = !S_ISREG(facts.st_mode) || path == "/dev/stdin";
  ASSIGN_OR_RETURN(const std::string directory,
                   FromHere(piped ? "" : path.substr(0, path.rfind('/') + 1)));
  if (profile_directories_.empty()) {
    profile_directories_ = {JoinPath(directory, "profiles"),
                            UserDirectory("XDG_CONFIG_HOME", ".config") + "/coord/profiles",
                            kSiteProfiles};
  }
  reading_.insert(id);
  std::vector<Setting> own;
  for (size_t i = 0; i < keys.size(); ++i) {
    YamlValue& value = root.items[i];
    // A section whose lines have all been commented out.
    if (value.kind == Kind::kNothing && IsSection(keys[i])) continue;
    if (keys[i] != section::kInclude) {
      own.push_back({keys[i], std::move(value), directory});
      continue;
    }
    for (const YamlValue& item : value.Several()) RETURN_IF_ERROR(Include(item, directory));
  }
  reading_.erase(id);
  std::ranges::move(own, std::back_inserter(settings_));
  return absl::OkStatus();
}

absl::Status JobFile::Include(const YamlValue& item, const std::string& directory) {
  ASSIGN_OR_RETURN(const std::string name, item.Text());
  const bool is_path = absl::StrContains(name, '/') || absl::EndsWith(name, kYamlSuffix) ||
                       absl::EndsWith(name, ".yml");
  const absl::StatusOr<std::string> path = is_path ? LocalPath(directory, name) : FindProfile(name);
  RETURN_IF_ERROR(WithContext(path.status(), item.place));
  return WithContext(Read(*path, *path), item.place);
}

absl::StatusOr<std::string> JobFile::FindProfile(const std::string& name) const {
  std::vector<std::string> others;
  for (const std::string& directory : profile_directories_) {
    for (const std::string& entry : ListDirectory(directory).value_or(std::vector<std::string>())) {
      absl::string_view profile = entry;
      if (!absl::ConsumeSuffix(&profile, kYamlSuffix)) continue;
      if (profile == name) return absl::StrCat(directory, "/", entry);
      others.emplace_back(profile);
    }
  }
  std::ranges::sort(others);
  return absl::NotFoundError(absl::StrCat("there is no profile ", Quoted(name + kYamlSuffix),
                                          " in ", absl::StrJoin(profile_directories_, ", "),
                                          Suggestion(name, others)));
}

const JobFile::Setting* JobFile::Last(absl::string_view key) const {
  const auto last = std::ranges::find(settings_.rbegin(), settings_.rend(), key, &Setting::key);
  return last == settings_.rend() ? nullptr : &*last;
}

absl::Status JobFile::Complete(const std::string& upload, v1::Program& program) const {
  if (settings_.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string shipped, upload.empty() ? std::string() : FromHere(upload));
  const Setting* command = Last(section::kCommand);
  ASSIGN_OR_RETURN(const std::string jobs_directory,
                   StartDirectory(command, shipped, program.directory()));
  ASSIGN_OR_RETURN(*program.mutable_directory(), StartDirectory(command_given_ ? nullptr : command,
                                                                shipped, program.directory()));
  for (const auto& [key, value, directory] : settings_) {
    const TemplateReader reader(directory, shipped);
    if (key == section::kEnv) RETURN_IF_ERROR(ReadEnv(value, reader, program));
    if (key == section::kUnset) RETURN_IF_ERROR(ReadUnset(value, program));
    if (key == section::kSetup) RETURN_IF_ERROR(ReadSetup(value, reader, program));
  }
  if (command != nullptr && only_environment_) {
    ASSIGN_OR_RETURN(std::vector<std::string> words, command->value.Words());
    if (!words.empty()) {
      // The job's Python must be found from where the test starts.
      const bool relative = absl::StrContains(words[0], '/') && !absl::StartsWith(words[0], "/");
      if (relative && jobs_directory != program.directory())
        words[0] = absl::StrCat(jobs_directory, "/", words[0]);
      AddVariable(*program.mutable_variables(), v1::ORIGIN_DEFAULT, kJobCommandVariable, words[0]);
    }
  }
  SettleRules(program);
  return absl::OkStatus();
}

// A file's command starts beside the file, so that the paths in it are relative to the file too.
absl::StatusOr<std::string> JobFile::StartDirectory(const Setting* command,
                                                    const std::string& upload,
                                                    const std::string& otherwise) const {
  const Setting* chdir = Last(section::kChdir);
  if (chdir_given_ || (chdir == nullptr && command == nullptr)) return otherwise;
  ASSIGN_OR_RETURN(const std::string written,
                   chdir != nullptr ? chdir->value.Text() : std::string("."));
  const std::string path = LocalPath((chdir != nullptr ? chdir : command)->directory, written);
  const std::optional<std::string> uploaded = PathWithin(upload, path);
  if (uploaded && !absl::StartsWith(written, "/"))
    return std::string(absl::StripPrefix(*uploaded, "/"));
  return chdir != nullptr || upload.empty() ? path : otherwise;
}

}  // namespace coord::cli
