// The cluster's own certificate authority. Keys are P-256, and everything is PEM.
#pragma once

#include <string>
#include <vector>

#include "common/status/status.h"
#include "common/tls/identity.h"

namespace coord {

struct KeyPair {
  std::string private_key;
  std::string certificate;
};

absl::StatusOr<std::string> GeneratePrivateKey();
absl::StatusOr<std::string> PublicKeyOf(const std::string& private_key);
absl::StatusOr<std::string> KeyFingerprint(const std::string& public_key);

absl::StatusOr<KeyPair> CreateAuthority();

// Only a coordinator's certificate can serve TLS. It also carries `host_names`, for clients that
// check the address they dialled.
absl::StatusOr<std::string> IssueCertificate(const KeyPair& authority,
                                             const std::string& public_key, Role role,
                                             const std::string& name,
                                             const std::vector<std::string>& host_names = {});

// A new key with its certificate.
absl::StatusOr<KeyPair> IssueKeyPair(const KeyPair& authority, Role role, const std::string& name,
                                     const std::vector<std::string>& host_names = {});

absl::StatusOr<Identity> IdentityOf(const std::string& certificate);

absl::StatusOr<std::string> CertificateToDer(const std::string& certificate);
absl::StatusOr<std::string> CertificateFromDer(const std::string& der);

// Takes the same time wherever the two differ.
bool SecretsEqual(absl::string_view a, absl::string_view b);

}  // namespace coord
