#include "coordinator/service/gatekeeper.h"

#include <algorithm>

#include "common/log/log.h"
#include "common/os/host.h"
#include "common/rpc/access_methods.h"
#include "common/text/display.h"
#include "common/time/time.h"
#include "common/tls/join_token.h"
#include "coordinator/access/registry.h"
#include "coordinator/fleet/fleet.h"
#include "coordinator/service/group_commit.h"

namespace coord {
namespace {

using v1::Credential;

constexpr size_t kMostNodes = kMaxHosts;
constexpr size_t kLongestNote = 200;

// Ranks of either could read the authority's key, if an agent runs on the coordinator's host.
absl::Status CheckUnprivileged(const std::string& user) {
  const absl::StatusOr<Account> account = FindAccount(user);
  const bool root = user == "root" || (account.ok() && account->uid == 0);
  if (!root && (!account.ok() || account->uid != geteuid())) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      user, root ? " is the superuser" : " runs coordd",
      ", and so could read the cluster's keys; if you mean to make an admin, add --admin"));
}

absl::Status Check(const v1::IssueRequest& request) {
  if (request.kind() == Credential::KIND_UNSPECIFIED || !Credential::Kind_IsValid(request.kind()))
    return absl::InvalidArgumentError("the request names no kind of credential");
  if (request.note().size() > kLongestNote)
    return absl::InvalidArgumentError(absl::StrCat("a note is at most ", kLongestNote, " bytes"));
  const absl::Duration term = FromProto(request.ends_after());
  if (request.has_ends_after() && (term < absl::Seconds(1) || term > kLongestLifetime))
    return absl::InvalidArgumentError("--expires is from 1s to 10 years");
  return request.kind() == Credential::KIND_USER ? CheckUnprivileged(request.user())
                                                 : absl::OkStatus();
}

}  // namespace

Gatekeeper::Gatekeeper(const Services& services, GroupCommit& commits, rpc::Router& router,
                       absl::Duration lifetime)
    : services_(services), commits_(commits), router_(router), lifetime_(lifetime) {}

Gatekeeper::~Gatekeeper() = default;

void Gatekeeper::AllowJoining(KeyPair authority, const std::string& join_secret) {
  authority_ = std::move(authority);
  own_token_ = {Role::kToken, "", Digest(join_secret)};
  router_.Guard(std::bind_front(&Gatekeeper::Vouch, this));
  router_.Handle(rpc::kJoin, Role::kToken,
                 [this](const Identity& token, const v1::JoinRequest& request, JoinStream stream) {
                   const auto shared = std::make_shared<JoinStream>(std::move(stream));
                   const absl::Status accepted = Join(token, request, shared);
                   if (!accepted.ok()) shared->Finish(accepted);
                 });
}

absl::Status Gatekeeper::OpenCluster(KeyPair authority, const std::string& join_secret) {
  AllowJoining(std::move(authority), join_secret);
  using Caller = const Identity&;
  router_.HandleUnary(rpc::kIssue, Role::kAdmin, [this](Caller caller, const auto& request) {
    return Issue(caller.name, request);
  });
  router_.HandleUnary(rpc::kListCredentials, Role::kAdmin, [this](Caller, const auto& request) {
    return registry_->List(request.tokens(), WallTime());
  });
  router_.Handle(rpc::kRevoke, Role::kAdmin,
                 [this](Caller caller, const auto& request, auto stream) {
                   stream.Reply(registry_->Revoke(caller.name, request, WallTime()));
                   router_.EndRevokedCalls();
                 });
  router_.HandleUnary(rpc::kRenew, Role::kUser, std::bind_front(&Gatekeeper::Renew, this));
  router_.HandleUnary(rpc::kRenewNode, Role::kNode, std::bind_front(&Gatekeeper::Renew, this));

  registry_ = std::make_unique<Registry>(services_.store);
  RETURN_IF_ERROR(registry_->Load());
  return AdoptOwnToken();
}

absl::Status Gatekeeper::AdoptOwnToken() {
  if (registry_->Find(own_token_.key_fingerprint) != nullptr) return absl::OkStatus();
  const absl::Time now = WallTime();
  const v1::CredentialList tokens = registry_->List(/*tokens=*/true, now);
  for (const Credential& earlier : tokens.credentials()) {
    if (earlier.issued_by() != kSystem) continue;
    v1::RevokeRequest request;
    request.set_tokens(true);
    request.set_user_or_id(earlier.id());
    RETURN_IF_ERROR(registry_->Revoke(kSystem, request, now).status());
  }
  Credential token;
  token.set_kind(Credential::KIND_TOKEN);
  token.set_issued_by(kSystem);
  token.set_note("join-token");
  return registry_->Add(own_token_.key_fingerprint, std::move(token), now).status();
}

absl::Status Gatekeeper::CheckOwnToken() const { return Vouch(own_token_); }

absl::Status Gatekeeper::Vouch(const Identity& caller) const {
  if (caller.role == Role::kNode) return services_.fleet.Authenticate(caller).status();
  if (registry_) return registry_->Vouch(caller, WallTime());
  // coordctl's authority certifies only nodes, so an admin is coordctl itself.
  if (caller.role == Role::kAdmin || caller.key_fingerprint == own_token_.key_fingerprint)
    return absl::OkStatus();
  return absl::PermissionDeniedError("the join token is wrong");
}

absl::StatusOr<bool> Gatekeeper::IsNewNode(const std::string& name,
                                           const std::string& fingerprint) const {
  const Fleet::Member* member = services_.fleet.Find(name);
  if (member == nullptr && !joining_.contains(name)) {
    if (services_.fleet.members().size() + joining_.size() < kMostNodes) return true;
    return absl::FailedPreconditionError(
        absl::StrCat("a cluster has at most ", kMostNodes, " nodes"));
  }
  if (fingerprint == (member == nullptr ? joining_.at(name) : member->key_fingerprint))
    return false;
  return absl::AlreadyExistsError(
      absl::StrCat("a node named ", name,
                   " has already joined; choose another --name, or if that "
                   "node is gone for good, free the name with: coordctl nodes --remove ",
                   name));
}

absl::Status Gatekeeper::Join(const Identity& token, const v1::JoinRequest& request,
                              const std::shared_ptr<JoinStream>& stream) {
  const std::string& name = request.name();
  RETURN_IF_ERROR(CheckNodeName(name));
  v1::JoinResponse response;
  ASSIGN_OR_RETURN(*response.mutable_certificate_pem(),
                   IssueCertificate(authority_, request.public_key_pem(), Role::kNode, name, {},
                                    registry_ ? lifetime_ : kLongestLifetime));
  ASSIGN_OR_RETURN(const std::string fingerprint, KeyFingerprint(request.public_key_pem()));
  ASSIGN_OR_RETURN(const bool is_new, IsNewNode(name, fingerprint));
  if (is_new) joining_[name] = fingerprint;
  const auto write = [=, &store = services_.store]() -> absl::Status {
    if (is_new) RETURN_IF_ERROR(store.AddNode(name, fingerprint));
    return store.Record("token " + token.key_fingerprint.substr(0, kIdLength),
                        is_new ? "join" : "rejoin", name, "");
  };
  const auto answer = [=, this](const absl::Status& stored) {
    joining_.erase(name);
    if (!stored.ok()) return stream->Finish(stored);
    if (is_new) services_.fleet.Add(name, fingerprint);
    LogInfo("node ", name, is_new ? " has joined" : " has joined again");
    stream->Reply(response);
  };
  registry_ ? commits_.Add({write, answer}) : answer(absl::OkStatus());
  return absl::OkStatus();
}

absl::StatusOr<v1::IssueResponse> Gatekeeper::Issue(const std::string& actor,
                                                    const v1::IssueRequest& request) {
  RETURN_IF_ERROR(Check(request));
  const absl::Time now = WallTime();
  Credential credential;
  credential.set_kind(request.kind());
  credential.set_note(Printable(request.note()));
  credential.set_issued_by(actor);
  absl::Duration lifetime = lifetime_;
  if (request.has_ends_after()) {
    *credential.mutable_ends_at() = ToProto(now + FromProto(request.ends_after()));
    *credential.mutable_expires_at() = credential.ends_at();
    lifetime = std::min(lifetime, FromProto(request.ends_after()));
  }

  v1::IssueResponse response;
  std::string fingerprint;
  if (request.kind() == Credential::KIND_TOKEN) {
    const std::string secret = RandomHex(24);
    fingerprint = Digest(secret);
    ASSIGN_OR_RETURN(*response.mutable_token(), FormatJoinToken({authority_.certificate, secret}));
  } else {
    const Role role = request.kind() == Credential::KIND_ADMIN ? Role::kAdmin : Role::kUser;
    ASSIGN_OR_RETURN(
        *response.mutable_certificate_pem(),
        IssueCertificate(authority_, request.public_key_pem(), role, request.user(), {}, lifetime));
    ASSIGN_OR_RETURN(const Identity identity, IdentityOf(response.certificate_pem()));
    fingerprint = identity.key_fingerprint;
    credential.set_user(identity.name);
    *credential.mutable_expires_at() = ToProto(identity.expires);
  }
  ASSIGN_OR_RETURN(*response.mutable_credential(),
                   registry_->Add(fingerprint, std::move(credential), now));
  return response;
}

absl::StatusOr<v1::RenewResponse> Gatekeeper::Renew(const Identity& caller,
                                                    const v1::RenewRequest& request) {
  const Credential* credential =
      caller.role == Role::kNode ? nullptr : registry_->Find(caller.key_fingerprint);
  absl::Duration lifetime = lifetime_;
  if (credential != nullptr && credential->has_ends_at())
    lifetime = std::min(lifetime, FromProto(credential->ends_at()) - WallTime());
  v1::RenewResponse response;
  ASSIGN_OR_RETURN(*response.mutable_certificate_pem(),
                   IssueCertificate(authority_, request.public_key_pem(), caller.role, caller.name,
                                    {}, lifetime));
  ASSIGN_OR_RETURN(const Identity renewed, IdentityOf(response.certificate_pem()));
  if (renewed.key_fingerprint != caller.key_fingerprint)
    return absl::PermissionDeniedError("a certificate is renewed only for the key that it has");
  // Only lists show this, and a full disk must lock no one out.
  if (credential != nullptr) registry_->NoteRenewal(renewed).IgnoreError();
  return response;
}

absl::StatusOr<std::string> Gatekeeper::CertifyOwnAdmin(const std::string& user,
                                                        const std::string& public_key) {
  ASSIGN_OR_RETURN(const std::string fingerprint, KeyFingerprint(public_key));
  if (registry_->Find(fingerprint) == nullptr) {
    v1::IssueRequest request;
    request.set_kind(Credential::KIND_ADMIN);
    request.set_user(user);
    request.set_note("admin.yaml");
    request.set_public_key_pem(public_key);
    ASSIGN_OR_RETURN(const v1::IssueResponse issued, Issue(kSystem, request));
    return issued.certificate_pem();
  }
  const Identity admin{Role::kAdmin, user, fingerprint};
  RETURN_IF_ERROR(Vouch(admin));
  v1::RenewRequest request;
  request.set_public_key_pem(public_key);
  ASSIGN_OR_RETURN(const v1::RenewResponse renewed, Renew(admin, request));
  return renewed.certificate_pem();
}

}  // namespace coord
