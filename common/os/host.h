// Facts about this host and this process.
#pragma once

#include <sys/resource.h>

#include <string>
#include <vector>

#include "common/status/status.h"

namespace coord {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home;
  std::string shell;
};

absl::StatusOr<Account> FindAccount(const std::string& name);

// A container may run a uid that has no account: its name is then the number.
Account CurrentAccount();

// The value of an XDG `variable`, or else `under_home` within the user's home directory.
std::string UserDirectory(const char* variable, absl::string_view under_home);

std::string HostName();

absl::StatusOr<std::string> AbsolutePath(const std::string& path);

// Allows as many open files as the hard limit does, and returns the limits from before.
rlimit RaiseOpenFileLimit();

// `bytes` unguessable bytes, in hexadecimal.
std::string RandomHex(size_t bytes);

}  // namespace coord
