#pragma once

#include <string>

#include "common/net/address.h"
#include "common/status/status.h"
#include "common/tls/certificates.h"

namespace coord {

// All that a client needs to reach a coordinator: the content of admin.yaml.
struct Credentials {
  HostPort coordinator;
  std::string authority;  // The CA's certificate.
  KeyPair own;            // Empty for an agent that has yet to join.
};

std::string FormatCredentials(const Credentials& credentials);
absl::StatusOr<Credentials> ReadCredentials(const std::string& path);

}  // namespace coord
