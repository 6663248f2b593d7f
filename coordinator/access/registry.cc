#include "coordinator/access/registry.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/match.h"
#include "common/text/display.h"
#include "common/time/time.h"
#include "common/tls/certificates.h"

namespace coord {
namespace {

using v1::Credential;

constexpr size_t kMostCredentials = 100'000;

bool IsToken(const Credential& credential) { return credential.kind() == Credential::KIND_TOKEN; }

Role RoleOf(const Credential& credential) {
  if (IsToken(credential)) return Role::kToken;
  return credential.kind() == Credential::KIND_ADMIN ? Role::kAdmin : Role::kUser;
}

Credential::State StateOf(const Credential& credential, absl::Time now) {
  if (credential.has_revoked_at()) return Credential::STATE_REVOKED;
  const bool expired = credential.has_expires_at() && now >= FromProto(credential.expires_at());
  return expired ? Credential::STATE_EXPIRED : Credential::STATE_VALID;
}

// "user ann", "token 0123456789ab".
std::string Subject(const Credential& credential) {
  return absl::StrCat(RoleName(RoleOf(credential)), " ",
                      IsToken(credential) ? credential.id() : credential.user());
}

std::string Detail(const Credential& credential) {
  return IsToken(credential) ? credential.note() : "credential " + credential.id();
}

}  // namespace

absl::Status Registry::Load() {
  bool intact = true;
  RETURN_IF_ERROR(store_.database().Run(
      "SELECT fingerprint, credential FROM credentials", {}, [&](const Database::Row& row) {
        intact = credentials_[row.Bytes(0)].ParseFromString(row.Bytes(1)) && intact;
      }));
  return intact ? absl::OkStatus() : absl::DataLossError("the store holds a damaged credential");
}

const Credential* Registry::Find(const std::string& fingerprint) const {
  const auto found = credentials_.find(fingerprint);
  return found == credentials_.end() ? nullptr : &found->second;
}

absl::Status Registry::Vouch(const Identity& caller, absl::Time now) const {
  const bool token = caller.role == Role::kToken;
  const std::string what = token ? "the join token" : "the credential of " + caller.name;
  const char* remedy = token ? "; get one with: coordctl token create"
                             : "; an admin can issue one with: coordctl user add";
  const Credential* known = Find(caller.key_fingerprint);
  if (known == nullptr || RoleOf(*known) != caller.role || known->user() != caller.name) {
    return absl::PermissionDeniedError(
        absl::StrCat(what, token ? " is wrong" : " is not known to the coordinator", remedy));
  }
  if (known->has_revoked_at()) {
    return absl::PermissionDeniedError(
        absl::StrCat(what, " was revoked by ", known->revoked_by(), " at ",
                     FormatUtc(FromProto(known->revoked_at())), remedy));
  }
  if (known->has_ends_at() && now >= FromProto(known->ends_at())) {
    return absl::PermissionDeniedError(
        absl::StrCat(what, " expired at ", FormatUtc(FromProto(known->ends_at())),
                     ", if the coordinator's clock is right that it is ", FormatUtc(now), remedy));
  }
  return absl::OkStatus();
}

absl::Status Registry::Save(const std::string& fingerprint, const Credential& credential) {
  return store_.database().Run("REPLACE INTO credentials (fingerprint, credential) VALUES (?, ?)",
                               {fingerprint, credential.SerializeAsString()});
}

absl::StatusOr<Credential> Registry::Add(const std::string& fingerprint, Credential credential,
                                         absl::Time now) {
  if (credentials_.contains(fingerprint))
    return absl::AlreadyExistsError("that key has had a credential; make a new key");
  if (credentials_.size() >= kMostCredentials) {
    return absl::FailedPreconditionError(
        absl::StrCat("a cluster can issue at most ", kMostCredentials, " credentials and tokens"));
  }
  credential.set_id(fingerprint.substr(0, kIdLength));
  *credential.mutable_issued_at() = ToProto(now);
  RETURN_IF_ERROR(store_.Transaction([&]() -> absl::Status {
    RETURN_IF_ERROR(Save(fingerprint, credential));
    return store_.Record(credential.issued_by(), "issue", Subject(credential), Detail(credential));
  }));
  credentials_[fingerprint] = credential;
  credential.set_state(StateOf(credential, now));
  return credential;
}

absl::Status Registry::NoteRenewal(const Identity& renewed) {
  Credential& credential = credentials_.at(renewed.key_fingerprint);
  *credential.mutable_expires_at() = ToProto(renewed.expires);
  return Save(renewed.key_fingerprint, credential);
}

v1::CredentialList Registry::List(bool tokens, absl::Time now) const {
  v1::CredentialList list;
  for (const auto& [fingerprint, credential] : credentials_) {
    if (IsToken(credential) == tokens)
      (*list.add_credentials() = credential).set_state(StateOf(credential, now));
  }
  std::ranges::sort(list.mutable_credentials()->pointer_begin(),
                    list.mutable_credentials()->pointer_end(), {}, [](const Credential* entry) {
                      return std::tuple(entry->user(), FromProto(entry->issued_at()));
                    });
  return list;
}

absl::StatusOr<v1::CredentialList> Registry::Revoke(const std::string& actor,
                                                    const v1::RevokeRequest& request,
                                                    absl::Time now) {
  std::map<std::string, Credential> revoked;
  bool any_named = false;
  bool takes_an_admin = false;
  bool leaves_an_admin = false;
  for (const auto& [fingerprint, credential] : credentials_) {
    const bool named = IsToken(credential) == request.tokens() &&
                       (absl::EqualsIgnoreCase(credential.id(), request.user_or_id()) ||
                        (!request.tokens() && credential.user() == request.user_or_id()));
    any_named = any_named || named;
    if (RoleOf(credential) == Role::kAdmin && StateOf(credential, now) == Credential::STATE_VALID)
      (named ? takes_an_admin : leaves_an_admin) = true;
    if (!named || credential.has_revoked_at()) continue;
    Credential& changed = revoked[fingerprint] = credential;
    changed.set_revoked_by(actor);
    *changed.mutable_revoked_at() = ToProto(now);
  }
  if (!any_named) {
    return absl::NotFoundError(absl::StrCat("there is no ",
                                            request.tokens() ? "token " : "user or credential ",
                                            Quoted(request.user_or_id()), "; see coordctl ",
                                            request.tokens() ? "token" : "user", " list"));
  }
  if (takes_an_admin && !leaves_an_admin) {
    return absl::FailedPreconditionError(
        "that would leave no admin; first make another with: coordctl user add --admin");
  }
  RETURN_IF_ERROR(store_.Transaction([&]() -> absl::Status {
    for (const auto& [fingerprint, credential] : revoked) {
      RETURN_IF_ERROR(Save(fingerprint, credential));
      RETURN_IF_ERROR(store_.Record(actor, "revoke", Subject(credential), Detail(credential)));
    }
    return absl::OkStatus();
  }));
  v1::CredentialList list;
  for (const auto& [fingerprint, credential] : revoked) {
    credentials_[fingerprint] = credential;
    (*list.add_credentials() = credential).set_state(Credential::STATE_REVOKED);
  }
  return list;
}

}  // namespace coord
