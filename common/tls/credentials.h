#pragma once

#include <string>

#include "common/net/address.h"
#include "common/status/status.h"
#include "common/tls/certificates.h"

namespace coord {

// All that a client needs to reach a coordinator: the content of admin.yaml.
struct Credentials {
  HostPort coordinator;
  std::string authority;    // The CA's certificate.
  KeyPair own;              // Empty for an agent that has yet to join.
  std::string join_secret;  // What that shows instead. It is never saved.
};

std::string FormatCredentials(const Credentials& credentials);
absl::StatusOr<Credentials> ReadCredentials(const std::string& path);

// Whether this process can replace the file, and it would still be its owner's.
bool CanSaveRenewal(const std::string& path);

// Puts a new certificate into the file, unless that holds another key by now. Several processes
// may do so at once.
absl::Status SaveRenewal(const std::string& path, const KeyPair& renewed);

}  // namespace coord
