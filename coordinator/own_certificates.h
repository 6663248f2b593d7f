#pragma once

#include <string>

#include "common/grpc/transport.h"
#include "coordinator/service/gatekeeper.h"

namespace coord {

// Keeps coordd's certificate and its admin.yaml fresh, whatever the wall clock does.
class OwnCertificates {
 public:
  OwnCertificates(EventLoop& loop, Gatekeeper& gatekeeper, KeyPair authority,
                  absl::Duration lifetime);

  // What to listen with.
  absl::StatusOr<KeyPair> IssueForServer(const std::string& advertised_host);

  // Writes admin.yaml for `address`, and from then on renews both. The file keeps its user unless
  // `user` names another, and gets a new key if its own is revoked. Returns the user.
  absl::StatusOr<std::string> Maintain(rpc::Server& server, const std::string& directory,
                                       const HostPort& address, std::string user);

 private:
  absl::StatusOr<std::string> CertifyServer();
  absl::Status CertifyAdmin();
  void Tick();
  absl::Status Renew();

  Gatekeeper& gatekeeper_;
  const KeyPair authority_;
  const absl::Duration lifetime_;
  rpc::Server* server_ = nullptr;
  std::string advertised_host_;
  std::string server_public_key_;
  Validity validity_;  // Of the server's certificate. The admin's is renewed with it.
  std::string admin_path_;
  std::string admin_user_;
  KeyPair admin_;
  Timer timer_;
};

}  // namespace coord
