#include "common/tls/identity.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace coord {
namespace {

constexpr char kScheme[] = "coord://";

}  // namespace

absl::string_view RoleName(Role role) {
  constexpr const char* kNames[] = {"anonymous", "coordinator", "node", "admin", "user"};
  return kNames[static_cast<int>(role)];
}

std::string Identity::ToUri() const {
  return absl::StrCat(kScheme, RoleName(role), "/", name, "/", key_fingerprint);
}

Identity Identity::FromUri(absl::string_view uri) {
  if (!absl::ConsumePrefix(&uri, kScheme)) return {};
  const std::vector<std::string> parts = absl::StrSplit(uri, '/');
  for (const Role role : {Role::kCoordinator, Role::kNode, Role::kAdmin, Role::kUser}) {
    if (parts.size() == 3 && parts[0] == RoleName(role)) return {role, parts[1], parts[2]};
  }
  return {};
}

}  // namespace coord
