#include "common/os/host.h"

#include <pwd.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "common/os/process.h"

namespace coord {
namespace {

Account ToAccount(const passwd& entry) {
  return {entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir, entry.pw_shell};
}

}  // namespace

absl::StatusOr<Account> FindAccount(const std::string& name) {
  if (const passwd* entry = getpwnam(name.c_str())) return ToAccount(*entry);
  if (Account own = CurrentAccount(); own.name == name) return own;
  return absl::NotFoundError(absl::StrCat("there is no user ", name, " on this host"));
}

Account CurrentAccount() {
  if (const passwd* entry = getpwuid(geteuid())) return ToAccount(*entry);
  return {absl::StrCat(geteuid()), geteuid(), getegid(), "/", "/bin/sh"};
}

std::string UserDirectory(const char* variable, absl::string_view under_home) {
  if (std::string directory = GetEnv(variable); !directory.empty()) return directory;
  const std::string home = GetEnv("HOME");
  return absl::StrCat(home.empty() ? CurrentAccount().home : home, "/", under_home);
}

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

absl::StatusOr<std::string> AbsolutePath(const std::string& path) {
  if (absl::StartsWith(path, "/")) return path;
  // This keeps the symbolic links in $PWD, which are what other hosts are likely to share.
  const std::unique_ptr<char, void (*)(void*)> here(get_current_dir_name(), std::free);
  if (!here) return ErrnoError("cannot tell the current directory");
  return path.empty() || path == "." ? here.get() : absl::StrCat(here.get(), "/", path);
}

rlimit RaiseOpenFileLimit() {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit raised{before.rlim_max, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  return before;
}

std::string RandomHex(size_t bytes) {
  std::string random(bytes, '\0');
  if (TEMP_FAILURE_RETRY(getrandom(random.data(), bytes, 0)) != static_cast<ssize_t>(bytes)) {
    std::abort();  // Nothing that needs a secret can safely go on.
  }
  return absl::BytesToHexString(random);
}

}  // namespace coord
