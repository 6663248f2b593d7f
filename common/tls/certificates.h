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

inline constexpr absl::Duration kLongestLifetime = absl::Hours(24 * 3650);

// When a certificate holds.
struct Validity {
  absl::Time issued;
  absl::Time expires;

  absl::Duration lifetime() const { return expires - issued; }
  // After a third of its life, which leaves the rest for a holder who is away.
  bool IsDueForRenewal(absl::Time now) const;
  // Unauthenticated, with both times, since it may be the clock that is wrong.
  absl::Status Check(absl::Time now) const;
};

// The clock that certificates go by.
absl::Time WallTime();

// "2027-01-31 09:30:00 UTC".
std::string FormatUtc(absl::Time time);

absl::StatusOr<std::string> GeneratePrivateKey();
absl::StatusOr<std::string> PublicKeyOf(const std::string& private_key);
absl::StatusOr<std::string> KeyFingerprint(const std::string& public_key);

absl::StatusOr<KeyPair> CreateAuthority();

// Only a coordinator's certificate can serve TLS. It also carries `host_names`, for clients that
// check the address they dialled.
absl::StatusOr<std::string> IssueCertificate(const KeyPair& authority,
                                             const std::string& public_key, Role role,
                                             const std::string& name,
                                             const std::vector<std::string>& host_names = {},
                                             absl::Duration lifetime = kLongestLifetime);

// A new key with its certificate.
absl::StatusOr<KeyPair> IssueKeyPair(const KeyPair& authority, Role role, const std::string& name,
                                     const std::vector<std::string>& host_names = {});

absl::StatusOr<Identity> IdentityOf(const std::string& certificate);
absl::StatusOr<Validity> ValidityOf(const std::string& certificate);

absl::StatusOr<std::string> CertificateToDer(const std::string& certificate);
absl::StatusOr<std::string> CertificateFromDer(const std::string& der);

// SHA-256, in hexadecimal.
std::string Digest(absl::string_view bytes);

}  // namespace coord
