#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/flags/flags.h"
#include "coord/v1/task.pb.h"
#include "coordctl/jobfile/document.h"

namespace coord::cli {

inline constexpr size_t kMaxJobFiles = 32;  // With all that they include.

// Lets a command take its options from YAML files. Every flag that the command declares, before or
// after this, is a key, so there is no second list of them. docs/job-file.md has the rules.
class JobFile {
 public:
  // Adds -f. Parsing `flags` then sets each option that the command line leaves out.
  void Declare(Flags& flags);
  // The same for a command that only borrows a job's environment. The file may have any of
  // `job_keys`, and those that say where or what to run are passed over.
  void DeclareForEnvironment(Flags& flags, std::vector<std::string> job_keys);

  // Adds what no flag can hold to a program that is otherwise complete. `upload` is the directory
  // that is shipped with it, if any.
  absl::Status Complete(const std::string& upload, v1::Program& program) const;

 private:
  struct Setting {
    std::string key;
    YamlValue value;
    std::string directory;  // Of its file; absolute.
  };

  void AddFlag(Flags& flags, std::string help);
  absl::Status Load(Flags& flags);
  absl::Status Read(const std::string& path, const std::string& name);
  absl::Status Include(const YamlValue& item, const std::string& directory);
  absl::StatusOr<std::string> FindProfile(const std::string& name) const;
  const Setting* Last(absl::string_view key) const;
  // `command` is null for one from the command line.
  absl::StatusOr<std::string> StartDirectory(const Setting* command, const std::string& upload,
                                             const std::string& otherwise) const;

  std::vector<std::string> paths_;
  std::vector<std::string> known_keys_;
  std::vector<std::string> profile_directories_;
  using FileId = std::pair<dev_t, ino_t>;
  std::set<FileId> read_;
  std::set<FileId> reading_;
  std::vector<Setting> settings_;  // Those of an included file come before its includer's.
  bool only_environment_ = false;
  bool chdir_given_ = false;
  bool command_given_ = false;
};

}  // namespace coord::cli
