#pragma once

#include <map>
#include <string>

#include "common/tls/identity.h"
#include "coord/v1/access_service.pb.h"
#include "coordinator/store/store.h"

namespace coord {

// The users' keys and the join tokens that have been issued, by fingerprint. Nothing counts unless
// it is here. One that has expired stays, since it may be the clock that is wrong.
class Registry {
 public:
  explicit Registry(Store& store) : store_(store) {}

  absl::Status Load();

  const v1::Credential* Find(const std::string& fingerprint) const;

  // For a user, an admin or a token. A certificate's own expiry is the router's to check.
  absl::Status Vouch(const Identity& caller, absl::Time now) const;

  absl::StatusOr<v1::Credential> Add(const std::string& fingerprint, v1::Credential credential,
                                     absl::Time now);
  absl::Status NoteRenewal(const Identity& renewed);

  v1::CredentialList List(bool tokens, absl::Time now) const;

  // Refuses to leave no admin.
  absl::StatusOr<v1::CredentialList> Revoke(const std::string& actor,
                                            const v1::RevokeRequest& request, absl::Time now);

 private:
  absl::Status Save(const std::string& fingerprint, const v1::Credential& credential);

  Store& store_;
  std::map<std::string, v1::Credential> credentials_;
};

}  // namespace coord
