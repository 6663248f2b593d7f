#include "common/os/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "absl/cleanup/cleanup.h"

namespace coord {

absl::StatusOr<pid_t> Spawn(const SpawnOptions& options) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup release = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // A source may sit on the number of an earlier target, so copy from above all targets.
  const int count = static_cast<int>(options.descriptors.size());
  std::vector<int> raised;
  const absl::Cleanup close_raised = [&] { std::ranges::for_each(raised, close); };
  for (int target = 0; target < count; ++target) {
    int source = options.descriptors[target];
    if (source < 0) {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
      continue;
    }
    if (source < count) source = raised.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, count));
    posix_spawn_file_actions_adddup2(&actions, source, target);
  }

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const std::string& program = options.arguments.front();
  const int error =
      posix_spawn(&pid, program.c_str(), &actions, &attributes, ExecArray(options.arguments).data(),
                  ExecArray(options.environment).data());
  if (error != 0) return ErrnoError(absl::StrCat("cannot start ", program), error);
  return pid;
}

std::string SiblingProgram(absl::string_view name) {
  char buffer[PATH_MAX];
  const ssize_t length = readlink("/proc/self/exe", buffer, sizeof buffer);
  const absl::string_view self(buffer, std::max<ssize_t>(length, 0));
  return absl::StrCat(self.substr(0, self.rfind('/') + 1), name);
}

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<std::string> CurrentEnvironment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::vector<char*> ExecArray(const std::vector<std::string>& strings) {
  std::vector<char*> array;
  array.reserve(strings.size() + 1);
  for (const std::string& string : strings) array.push_back(const_cast<char*>(string.c_str()));
  array.push_back(nullptr);
  return array;
}

}  // namespace coord
