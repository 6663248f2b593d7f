#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace coord {

// An admin may do all that a user may. kToken has no certificate, and has shown a join token.
enum class Role { kAnonymous, kCoordinator, kNode, kAdmin, kUser, kToken };

// The name in every coordinator's certificate. Clients check this instead of the address they
// dialled, so that credentials work through tunnels: the cluster's own CA gives it to no one else.
inline constexpr char kCoordinatorName[] = "coordd";

// A credential's or a token's id is this much of its fingerprint.
inline constexpr size_t kIdLength = 12;

// Who holds a certificate or a token.
struct Identity {
  Role role = Role::kAnonymous;
  std::string name;             // Of the node, or of the Unix user whom the holder's ranks run as.
  std::string key_fingerprint;  // Of a token, the hash of its secret.
  // As in the certificate. TLS looks only once, and a connection can outlive that.
  absl::Time expires = absl::InfiniteFuture();

  // "coord://ROLE/NAME/FINGERPRINT/EXPIRES", as it stands in the certificate.
  std::string ToUri() const;
  // Anything else is anonymous.
  static Identity FromUri(absl::string_view uri);
};

absl::string_view RoleName(Role role);

}  // namespace coord
