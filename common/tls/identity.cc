#include "common/tls/identity.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace coord {
namespace {

constexpr char kScheme[] = "coord://";

}  // namespace

absl::string_view RoleName(Role role) {
  constexpr const char* kNames[] = {"anonymous", "coordinator", "node", "admin", "user", "token"};
  return kNames[static_cast<int>(role)];
}

std::string Identity::ToUri() const {
  return absl::StrCat(kScheme, RoleName(role), "/", name, "/", key_fingerprint, "/",
                      absl::ToUnixSeconds(expires));
}

Identity Identity::FromUri(absl::string_view uri) {
  if (!absl::ConsumePrefix(&uri, kScheme)) return {};
  const std::vector<std::string> parts = absl::StrSplit(uri, '/');
  // An empty name would stand for the agent's own user.
  if (parts.size() != 4 || parts[1].empty()) return {};
  int64_t seconds = 0;
  if (!absl::SimpleAtoi(parts[3], &seconds)) return {};
  const absl::Time expires = absl::FromUnixSeconds(seconds);
  for (const Role role : {Role::kCoordinator, Role::kNode, Role::kAdmin, Role::kUser}) {
    if (parts[0] == RoleName(role)) return {role, parts[1], parts[2], expires};
  }
  return {};
}

}  // namespace coord
