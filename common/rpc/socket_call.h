#pragma once

#include <memory>

#include "common/loop/event_loop.h"
#include "common/os/fd.h"
#include "common/rpc/call.h"

namespace coord::rpc {

inline constexpr size_t kMaxPacketBytes = size_t{64} << 10;

// A call between two processes of one host, over a connected SOCK_SEQPACKET socket. Each message
// is one packet, of 1 to kMaxPacketBytes bytes. Either side ends it by closing the socket.
std::shared_ptr<Call> CallOverSocket(EventLoop& loop, Fd socket);

}  // namespace coord::rpc
