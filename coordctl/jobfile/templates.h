// Reads a job file's ${...} values and its paths.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/status/status.h"
#include "coord/v1/task.pb.h"

namespace coord::cli {

// Where `path` leads from the absolute `directory`, with no "." or ".." left in it.
std::string JoinPath(absl::string_view directory, absl::string_view path);

// The rest of `path` if it lies in `directory`, such as "" or "/src".
std::optional<std::string> PathWithin(absl::string_view directory, absl::string_view path);

class TemplateReader {
 public:
  // `directory` is the file's, and `upload` the one that is shipped, if any. Both are absolute.
  TemplateReader(std::string directory, std::string upload)
      : directory_(std::move(directory)), upload_(std::move(upload)) {}

  absl::StatusOr<v1::Template> Read(absl::string_view text) const;

  // A relative path starts at the file, or at its copy if it is in the upload; ~/ at the user's
  // home on the node.
  absl::StatusOr<v1::Template> ReadPath(absl::string_view text) const;

 private:
  // `is_path`: all of the text is one path.
  absl::StatusOr<v1::Template> Expand(absl::string_view text, bool is_path) const;
  // Adds `path`, or its copy in the upload, and then `tail` as it is written.
  void AddPath(const std::string& path, const std::string& tail, v1::Template& pattern) const;

  std::string directory_;
  std::string upload_;
};

// Splits at each colon that is not within ${...}.
std::vector<absl::string_view> SplitPathList(absl::string_view text);

bool IsVariableName(absl::string_view name);

}  // namespace coord::cli
