#pragma once

#include <string>

#include "common/status/status.h"

namespace coord {

// Lets a host join. It holds the CA's certificate itself, so the agent's very first connection is
// verified, and the secret goes to no one but the real coordinator.
struct JoinToken {
  std::string authority;  // PEM.
  std::string secret;
};

// One word: "coord1.SECRET.CERTIFICATE".
absl::StatusOr<std::string> FormatJoinToken(const JoinToken& token);

// Finds the token in `text`, whatever an editor or a terminal has put around it.
absl::StatusOr<JoinToken> ParseJoinToken(absl::string_view text);
absl::StatusOr<JoinToken> ReadJoinToken(const std::string& path);

}  // namespace coord
