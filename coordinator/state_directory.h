// The credentials in coordd's state directory.
#pragma once

#include <string>

#include "common/tls/certificates.h"

namespace coord {

struct ClusterSecrets {
  KeyPair authority;
  std::string join_secret;
};

// Creates what is missing. Deleting join-token therefore replaces the token at the next start.
absl::StatusOr<ClusterSecrets> LoadOrCreateSecrets(const std::string& directory);

}  // namespace coord
