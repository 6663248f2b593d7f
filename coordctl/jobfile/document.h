// A YAML file as plain data: every scalar is the text that was written, and knows its line.
#pragma once

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/status/status.h"

namespace coord::cli {

inline constexpr size_t kMaxDocumentBytes = 256 << 10;
inline constexpr size_t kMaxDocumentDepth = 16;
// These two count what an alias stands for each time that it is used.
inline constexpr size_t kMaxDocumentValues = 10'000;
inline constexpr size_t kMaxDocumentText = 1 << 20;

struct YamlValue {
  enum class Kind { kNothing, kText, kList, kMap };

  Kind kind = Kind::kNothing;
  std::string text;
  std::vector<YamlValue> items;  // Of a list or a map, in the file's order.
  std::string key;               // Of an item of a map.
  std::string place;             // "job.yaml:12"

  // "`place`: `message`"
  absl::Status Error(absl::string_view message) const;
  // Leaves OK alone, and else adds the place and the key.
  absl::Status Blame(const absl::Status& status) const;

  absl::StatusOr<std::string> Text() const;
  absl::StatusOr<bool> Truth() const;
  // The items of a list, or else the value itself: a list of one needs no brackets.
  absl::Span<const YamlValue> Several() const;
  // A command's words: a list, or text that needs no shell to be split.
  absl::StatusOr<std::vector<std::string>> Words() const;

  // The keys of a map, each spelled as in `known`: case, and _ for -, make no difference.
  absl::StatusOr<std::vector<std::string>> Keys(absl::Span<const std::string> known) const;
};

// `name` is for messages.
absl::StatusOr<YamlValue> ParseYaml(const std::string& text, const std::string& name);

}  // namespace coord::cli
