#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace coord {

// An admin may do all that a user may.
enum class Role { kAnonymous, kCoordinator, kNode, kAdmin, kUser };

// The name in every coordinator's certificate. Clients check this instead of the address they
// dialled, so that credentials work through tunnels: the cluster's own CA gives it to no one else.
inline constexpr char kCoordinatorName[] = "coordd";

// Who holds a certificate.
struct Identity {
  Role role = Role::kAnonymous;
  std::string name;  // Of the node, or of the Unix user whom the holder's ranks run as.
  std::string key_fingerprint;

  // "coord://ROLE/NAME/FINGERPRINT", as it stands in the certificate.
  std::string ToUri() const;
  // Anything else is anonymous.
  static Identity FromUri(absl::string_view uri);
};

absl::string_view RoleName(Role role);

}  // namespace coord
