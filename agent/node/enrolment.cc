#include "agent/node/enrolment.h"

#include "common/log/log.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/rpc/agent_methods.h"
#include "common/text/host_list.h"
#include "common/tls/join_token.h"

namespace coord::agent {
namespace {

// The key is saved before it is used, so that a join whose answer was lost can be repeated.
absl::StatusOr<std::string> LoadOrCreateKey(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return ReadFile(path);
  ASSIGN_OR_RETURN(std::string key, GeneratePrivateKey());
  RETURN_IF_ERROR(WriteFileDurably(path, key));
  return key;
}

absl::StatusOr<Credentials> Join(EventLoop& loop, const rpc::Dialer& dial,
                                 const EnrolmentOptions& options, const std::string& key_path) {
  v1::JoinRequest request;
  request.set_name(options.name.empty() ? HostName() : options.name);
  RETURN_IF_ERROR(CheckNodeName(request.name()));
  if (options.token_file.empty()) {
    return absl::InvalidArgumentError(
        "this node has not joined yet; pass --token-file with a copy of coordd's join-token");
  }
  ASSIGN_OR_RETURN(const JoinToken token, ReadJoinToken(options.token_file));
  ASSIGN_OR_RETURN(std::string key, LoadOrCreateKey(key_path));
  ASSIGN_OR_RETURN(*request.mutable_public_key_pem(), PublicKeyOf(key));

  const Credentials credentials{.coordinator = options.coordinator,
                                .authority = token.authority,
                                .join_secret = token.secret};
  const std::unique_ptr<rpc::Channel> channel = dial(credentials);
  absl::StatusOr<v1::JoinResponse> response;
  for (bool first = true;; first = false) {
    response = rpc::CallAndWait(loop, *channel, rpc::kJoin, request);
    if (!absl::IsUnavailable(response.status()) && !absl::IsResourceExhausted(response.status()))
      break;
    if (first) LogWarning(response.status().message(), "; the agent keeps trying");
    loop.RunFor(absl::Milliseconds(250), [] { return false; });
  }
  RETURN_IF_ERROR(WithContext(response.status(), "cannot join " + options.coordinator.ToString()));
  LogInfo("joined as ", request.name());
  return Credentials{
      options.coordinator, token.authority, {std::move(key), response->certificate_pem()}};
}

absl::StatusOr<Credentials> LoadOrJoin(EventLoop& loop, const rpc::Dialer& dial,
                                       const EnrolmentOptions& options, const std::string& path) {
  if (access(path.c_str(), F_OK) != 0) {
    const std::string key_path = options.state_directory + "/joining.key";
    ASSIGN_OR_RETURN(Credentials credentials, Join(loop, dial, options, key_path));
    RETURN_IF_ERROR(WriteFileDurably(path, FormatCredentials(credentials)));
    unlink(key_path.c_str());
    return credentials;
  }
  ASSIGN_OR_RETURN(Credentials credentials, ReadCredentials(path));
  ASSIGN_OR_RETURN(const Identity identity, IdentityOf(credentials.own.certificate));
  if (!options.name.empty() && options.name != identity.name) {
    return absl::FailedPreconditionError(
        absl::StrCat("this state directory has joined as ", identity.name, ", not ", options.name,
                     "; use another --state-dir, or delete ", path, " to join afresh"));
  }
  // Not an error if it is gone: operators remove a token once it has done its job.
  if (const absl::StatusOr<JoinToken> token = ReadJoinToken(options.token_file);
      token.ok() && CertificateToDer(token->authority) != CertificateToDer(credentials.authority)) {
    return absl::FailedPreconditionError(absl::StrCat(
        options.token_file, " is for another cluster than the one this node has joined; delete ",
        path, " to join afresh"));
  }
  credentials.coordinator = options.coordinator;
  return credentials;
}

// Read afresh each time, so that an operator can bring a token to an agent that is running.
absl::StatusOr<std::string> SecretToRejoinWith(const std::string& token_file) {
  if (token_file.empty()) return absl::NotFoundError("restart the agent with --token-file");
  const absl::StatusOr<JoinToken> token = ReadJoinToken(token_file);
  if (!token.ok()) return WithContext(token.status(), "a token is needed to join again");
  return token->secret;
}

}  // namespace

absl::StatusOr<std::unique_ptr<rpc::Channel>> Enrol(EventLoop& loop, const rpc::Dialer& dial,
                                                    const EnrolmentOptions& options) {
  const std::string path = options.state_directory + "/node.yaml";
  ASSIGN_OR_RETURN(Credentials credentials, LoadOrJoin(loop, dial, options, path));
  ASSIGN_OR_RETURN(const Validity validity, ValidityOf(credentials.own.certificate));
  return std::make_unique<rpc::RenewingChannel>(
      loop, dial, std::move(credentials), validity,
      rpc::RenewingChannel::Owner{
          .save =
              [path](const KeyPair& renewed) {
                LogInfo("the certificate has been renewed");
                return SaveRenewal(path, renewed);
              },
          .complain = [](const absl::Status& why) { LogWarning(why.message()); },
          .join_secret = std::bind_front(SecretToRejoinWith, options.token_file)});
}

}  // namespace coord::agent
