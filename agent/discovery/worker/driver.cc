#include "agent/discovery/worker/driver.h"

#include <dlfcn.h>
#include <pwd.h>
#include <sys/stat.h>

#include <map>

#include "absl/strings/strip.h"
#include "common/os/file.h"

namespace coord::discovery {
namespace {

// Remembered, because the answer may come from a directory server.
const std::string& UserName(uid_t uid) {
  static std::map<uid_t, std::string> names;
  const auto [entry, is_new] = names.try_emplace(uid);
  if (is_new) {
    const passwd* user = getpwuid(uid);
    entry->second = user == nullptr ? absl::StrCat(uid) : Printable(user->pw_name);
  }
  return entry->second;
}

}  // namespace

absl::StatusOr<void*> LoadLibrary(const char* name) {
  void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return absl::NotFoundError(dlerror());
  return library;
}

void AddProcess(uint32_t pid, v1::Card& card) {
  v1::CardProcess& process = *card.add_processes();
  process.set_pid(pid);
  const std::string folder = absl::StrCat("/proc/", pid);
  struct stat owner {};
  if (stat(folder.c_str(), &owner) != 0) return;
  process.set_user(UserName(owner.st_uid));
  // Unlike cmdline, comm is read without a lock that a stuck process may hold.
  const std::string command = ReadFile(folder + "/comm").value_or("");
  process.set_command(Printable(absl::StripSuffix(command, "\n")));
}

}  // namespace coord::discovery
