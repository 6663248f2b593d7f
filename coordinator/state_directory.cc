#include "coordinator/state_directory.h"

#include "common/os/file.h"
#include "common/os/host.h"
#include "common/tls/join_token.h"

namespace coord {
namespace {

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

absl::StatusOr<ClusterSecrets> LoadOrCreateSecrets(const std::string& directory) {
  const std::string key_path = directory + "/ca.key";
  const std::string certificate_path = directory + "/ca.crt";
  const std::string token_path = directory + "/join-token";
  if (!Exists(certificate_path) && !Exists(directory + "/coord.db")) {
    ASSIGN_OR_RETURN(const KeyPair authority, CreateAuthority());
    RETURN_IF_ERROR(WriteFileDurably(key_path, authority.private_key));
    RETURN_IF_ERROR(WriteFileDurably(certificate_path, authority.certificate));
  }
  ClusterSecrets secrets;
  ASSIGN_OR_RETURN(secrets.authority.private_key, ReadFile(key_path));
  ASSIGN_OR_RETURN(secrets.authority.certificate, ReadFile(certificate_path));
  if (!Exists(token_path)) {
    ASSIGN_OR_RETURN(const std::string token,
                     FormatJoinToken({secrets.authority.certificate, RandomHex(24)}));
    RETURN_IF_ERROR(WriteFileDurably(token_path, token + "\n"));
  }
  ASSIGN_OR_RETURN(const JoinToken token, ReadJoinToken(token_path));
  secrets.join_secret = token.secret;
  return secrets;
}

}  // namespace coord
