// The credentials in coordd's state directory.
#pragma once

#include <string>

#include "common/net/address.h"
#include "common/tls/certificates.h"

namespace coord {

struct ClusterSecrets {
  KeyPair authority;
  std::string join_secret;
};

// Creates what is missing. Deleting join-token therefore replaces the token at the next start.
absl::StatusOr<ClusterSecrets> LoadOrCreateSecrets(const std::string& directory);

// Writes admin.yaml for `address`. It keeps its user unless `user` names another; a new file is for
// whoever runs this. Returns the user.
absl::StatusOr<std::string> WriteAdminCredentials(const std::string& directory,
                                                  const KeyPair& authority, const HostPort& address,
                                                  std::string user);

}  // namespace coord
