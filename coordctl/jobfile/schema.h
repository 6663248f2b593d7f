// Which keys a job file has and what they take, all derived from a command's flags.
#pragma once

#include <string>
#include <vector>

#include "common/flags/flags.h"

namespace coord::cli {

// The keys that JobFile reads itself, whether or not there is a flag of that name.
namespace section {
inline constexpr char kChdir[] = "chdir";
inline constexpr char kCommand[] = "command";
inline constexpr char kEnv[] = "env";
inline constexpr char kInclude[] = "include";
inline constexpr char kSetup[] = "setup";
inline constexpr char kUnset[] = "unset";
}  // namespace section

bool IsSection(absl::string_view key);

// It follows from how the flag's help names its value: FILE, DIR, LIST, KEY=VALUE.
struct KeyShape {
  bool is_switch;
  bool is_path;
  bool takes_list;
  bool takes_map;
};
KeyShape ShapeOf(const Flags::Option& option);

std::vector<std::string> JobFileKeys(const Flags& flags);

// As JSON Schema, draft 7.
std::string JobFileSchema(const Flags& flags);

}  // namespace coord::cli
