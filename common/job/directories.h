// Where a task's files are on its node.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace coord {

// Starts a Job's directory if that lies within its upload.
inline constexpr char kInUpload[] = "<upload>/";

// With the node's index, because several agents may share one work directory.
inline std::string ScratchDirectory(absl::string_view work_directory, absl::string_view run_id,
                                    int node_index) {
  return absl::StrCat(work_directory, "/coord-", run_id, "-", node_index);
}

inline std::string UploadDirectory(absl::string_view scratch_directory) {
  return absl::StrCat(scratch_directory, "/upload");
}

}  // namespace coord
