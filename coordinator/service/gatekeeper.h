#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/rpc/router.h"
#include "common/tls/certificates.h"
#include "coordinator/fleet/services.h"

namespace coord {

namespace v1 {
class IssueRequest;
class IssueResponse;
class JoinRequest;
class JoinResponse;
class RenewRequest;
class RenewResponse;
}  // namespace v1

class GroupCommit;
class Registry;

// Holds the cluster's authority: lets nodes join, issues, renews and revokes credentials, and
// vouches to the router for every caller.
class Gatekeeper {
 public:
  Gatekeeper(const Services& services, GroupCommit& commits, rpc::Router& router,
             absl::Duration lifetime);
  ~Gatekeeper();

  // For coordd. `join_secret` is that of its own join-token, and replaces any earlier one of those.
  absl::Status OpenCluster(KeyPair authority, const std::string& join_secret);

  // For coordctl, which stores nothing: only lets hosts join with `join_secret`.
  void AllowJoining(KeyPair authority, const std::string& join_secret);

  // For admin.yaml: a certificate for a key that is new or is that admin's already.
  // PermissionDenied: the key has been revoked.
  absl::StatusOr<std::string> CertifyOwnAdmin(const std::string& user,
                                              const std::string& public_key);

  // Whether the join-token that OpenCluster was given still works.
  absl::Status CheckOwnToken() const;

 private:
  using JoinStream = rpc::Stream<v1::JoinRequest, v1::JoinResponse>;

  absl::Status Vouch(const Identity& caller) const;
  absl::Status AdoptOwnToken();
  // Whether the node is new. It fails if the name cannot be that key's.
  absl::StatusOr<bool> IsNewNode(const std::string& name, const std::string& fingerprint) const;
  absl::Status Join(const Identity& token, const v1::JoinRequest& request,
                    const std::shared_ptr<JoinStream>& stream);
  absl::StatusOr<v1::IssueResponse> Issue(const std::string& actor,
                                          const v1::IssueRequest& request);
  absl::StatusOr<v1::RenewResponse> Renew(const Identity& caller, const v1::RenewRequest& request);

  const Services& services_;
  GroupCommit& commits_;
  rpc::Router& router_;
  const absl::Duration lifetime_;
  KeyPair authority_;
  Identity own_token_;
  std::map<std::string, std::string> joining_;  // Keys of nodes that are yet to be stored, by name.
  std::unique_ptr<Registry> registry_;          // Null in coordctl.
};

}  // namespace coord
