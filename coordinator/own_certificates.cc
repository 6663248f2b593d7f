#include "coordinator/own_certificates.h"

#include "common/log/log.h"
#include "common/os/file.h"
#include "common/os/host.h"

namespace coord {
namespace {

// Not one long timer, which would know nothing of a clock that jumps.
constexpr absl::Duration kTickInterval = absl::Milliseconds(500);

}  // namespace

OwnCertificates::OwnCertificates(EventLoop& loop, Gatekeeper& gatekeeper, KeyPair authority,
                                 absl::Duration lifetime)
    : gatekeeper_(gatekeeper),
      authority_(std::move(authority)),
      lifetime_(lifetime),
      timer_(loop, [this] { Tick(); }) {}

absl::StatusOr<KeyPair> OwnCertificates::IssueForServer(const std::string& advertised_host) {
  advertised_host_ = advertised_host;
  KeyPair own;
  ASSIGN_OR_RETURN(own.private_key, GeneratePrivateKey());
  ASSIGN_OR_RETURN(server_public_key_, PublicKeyOf(own.private_key));
  ASSIGN_OR_RETURN(own.certificate, CertifyServer());
  return own;
}

absl::StatusOr<std::string> OwnCertificates::CertifyServer() {
  ASSIGN_OR_RETURN(
      std::string certificate,
      IssueCertificate(authority_, server_public_key_, Role::kCoordinator, kCoordinatorName,
                       {kCoordinatorName, advertised_host_}, lifetime_));
  ASSIGN_OR_RETURN(validity_, ValidityOf(certificate));
  return certificate;
}

absl::Status OwnCertificates::CertifyAdmin() {
  ASSIGN_OR_RETURN(const std::string public_key, PublicKeyOf(admin_.private_key));
  ASSIGN_OR_RETURN(admin_.certificate, gatekeeper_.CertifyOwnAdmin(admin_user_, public_key));
  return absl::OkStatus();
}

absl::StatusOr<std::string> OwnCertificates::Maintain(rpc::Server& server,
                                                      const std::string& directory,
                                                      const HostPort& address, std::string user) {
  server_ = &server;
  admin_path_ = directory + "/admin.yaml";
  Identity previous;
  if (access(admin_path_.c_str(), F_OK) == 0) {
    ASSIGN_OR_RETURN(const Credentials saved, ReadCredentials(admin_path_));
    ASSIGN_OR_RETURN(previous, IdentityOf(saved.own.certificate));
    admin_ = saved.own;
  }
  if (user.empty()) user = previous.name.empty() ? CurrentAccount().name : previous.name;
  admin_user_ = user;
  const absl::Status kept =
      user == previous.name ? CertifyAdmin() : absl::PermissionDeniedError("it is another's");
  if (absl::IsPermissionDenied(kept)) {
    ASSIGN_OR_RETURN(admin_.private_key, GeneratePrivateKey());
    RETURN_IF_ERROR(WithContext(CertifyAdmin(), "--admin-user"));
  } else {
    RETURN_IF_ERROR(kept);
  }
  absl::Status written =
      WriteFileDurably(admin_path_, FormatCredentials({address, authority_.certificate, admin_}));
  // The file has the key already, and a full disk must not keep the coordinator from its jobs.
  if (!written.ok() && !kept.ok()) return written;
  if (!written.ok()) LogWarning(written.message());
  timer_.Start(kTickInterval);
  return user;
}

void OwnCertificates::Tick() {
  timer_.Start(kTickInterval);
  if (!validity_.IsDueForRenewal(WallTime())) return;
  if (const absl::Status renewed = Renew(); !renewed.ok())
    LogError("cannot renew a certificate: ", renewed.message());
}

absl::Status OwnCertificates::Renew() {
  ASSIGN_OR_RETURN(const std::string certificate, CertifyServer());
  server_->Present(certificate);
  const absl::Status certified = CertifyAdmin();
  // Someone has revoked or removed it, which holds until the next start.
  if (absl::IsPermissionDenied(certified) || access(admin_path_.c_str(), F_OK) != 0)
    return absl::OkStatus();
  RETURN_IF_ERROR(certified);
  return SaveRenewal(admin_path_, admin_);
}

}  // namespace coord
