#include "common/tls/join_token.h"

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "common/os/file.h"
#include "common/tls/certificates.h"

namespace coord {
namespace {

constexpr absl::string_view kPrefix = "coord1.";

}  // namespace

absl::StatusOr<std::string> FormatJoinToken(const JoinToken& token) {
  ASSIGN_OR_RETURN(const std::string der, CertificateToDer(token.authority));
  return absl::StrCat(kPrefix, token.secret, ".", absl::WebSafeBase64Escape(der));
}

absl::StatusOr<JoinToken> ParseJoinToken(absl::string_view text) {
  const size_t start = text.rfind(kPrefix);
  if (start == absl::string_view::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("holds no join token, which is plain text that starts with ", kPrefix,
                     " Copy the file join-token from the coordinator's state directory"));
  }
  text.remove_prefix(start + kPrefix.size());
  const std::pair<std::string, absl::string_view> parts =
      absl::StrSplit(text.substr(0, text.find_first_of(" \t\r\n\"'")), '.');
  std::string der;
  absl::WebSafeBase64Unescape(parts.second, &der);
  absl::StatusOr<std::string> authority = CertificateFromDer(der);
  if (!authority.ok()) {
    return absl::InvalidArgumentError(
        "the join token is cut short or damaged; copy it again, as one line");
  }
  return JoinToken{*std::move(authority), parts.first};
}

absl::StatusOr<JoinToken> ReadJoinToken(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 64 * kKiB));
  absl::StatusOr<JoinToken> token = ParseJoinToken(text);
  if (!token.ok()) return WithContext(token.status(), path);
  return token;
}

}  // namespace coord
