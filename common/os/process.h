#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/status/status.h"

namespace coord {

struct SpawnOptions {
  std::vector<std::string> arguments;  // The first is the program's path.
  std::vector<std::string> environment;
  // The child's descriptor i is a copy of descriptors[i], or /dev/null for -1.
  std::vector<int> descriptors;
};

// Starts a child in a session of its own, with default signal handling. Safe beside threads.
// The caller reaps it.
absl::StatusOr<pid_t> Spawn(const SpawnOptions& options);

// The path of another of coord's programs, which are installed side by side.
std::string SiblingProgram(absl::string_view name);

// The value of an environment variable; empty if it is unset.
std::string GetEnv(const char* name);

// This process's environment, as "NAME=value" strings.
std::vector<std::string> CurrentEnvironment();

// The null-terminated array that exec takes. It points into `strings`.
std::vector<char*> ExecArray(const std::vector<std::string>& strings);

}  // namespace coord
