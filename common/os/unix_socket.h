#pragma once

#include <sys/socket.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "common/os/fd.h"
#include "common/status/status.h"

namespace coord {

using BindOrConnect = int (*)(int, const sockaddr*, socklen_t);

// These apply `action` to a new socket that does not block. If that fails, the result is invalid
// and errno is set.
Fd SocketIn(const std::string& directory, absl::string_view name, int type, BindOrConnect action);
Fd AbstractSocket(absl::string_view name, int type, BindOrConnect action);

absl::StatusOr<std::pair<Fd, Fd>> MakeSocketPair(int type);

// All that one end of a SOCK_SEQPACKET pair ever says to the other.
absl::Status SendDescriptors(int socket, absl::Span<const int> descriptors);
// Waits for them. There are none if the other end was closed without a word.
std::vector<Fd> ReceiveDescriptors(int socket);

}  // namespace coord
