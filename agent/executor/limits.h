// What limits.conf(5) says of a user. PAM is not asked, since on some systems it also resets the
// limits that the file does not name, and training needs the agent's generous memlock.
#pragma once

#include <sys/resource.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "common/os/host.h"

namespace coord::executor {

struct Limit {
  std::optional<rlim_t> soft;
  std::optional<rlim_t> hard;
};
using Limits = std::map<int, Limit>;  // By RLIMIT_ constant.

// /etc/security/limits.conf, and then the files in limits.d.
std::string ReadLimitsFiles();

// Like pam_limits, it passes over the lines that it cannot read.
Limits ParseLimits(absl::string_view text, const Account& account,
                   const std::vector<gid_t>& groups);

// Sets them for this process, as far as it may. Locked memory is never lowered.
void ApplyLimits(const Limits& limits);

}  // namespace coord::executor
