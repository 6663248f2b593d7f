// Carries calls over gRPC. No other folder includes gRPC's headers.
#pragma once

#include <memory>

#include "common/loop/event_loop.h"
#include "common/os/fd.h"
#include "common/rpc/router.h"
#include "common/tls/credentials.h"

namespace coord::rpc {

// Connects when first used, and again after a loss. Its calls close with Unavailable when the
// coordinator cannot be reached, and with Unauthenticated when it is not the one in `credentials`.
std::unique_ptr<Channel> Dial(EventLoop& loop, const Credentials& credentials);

// The same for a standing agent, which is one of thousands: it waits longer to be let in.
std::unique_ptr<Channel> DialFromNode(EventLoop& loop, const Credentials& credentials);

// Dials as that does, but its channels share threads. Each still has its own connection.
std::function<std::unique_ptr<Channel>(const Credentials&)> DialerForMany(EventLoop& loop);

// Over a connected Unix socket, whose file permissions are what protects it.
std::unique_ptr<Channel> DialSocket(EventLoop& loop, Fd socket);

// To another project's server on the Unix socket at `path`, for calls that have one request.
// Errors call it `server`.
std::unique_ptr<Channel> DialForeign(EventLoop& loop, const std::string& path, std::string server);

// Destroying it cancels its calls.
class Server {
 public:
  virtual ~Server() = default;
  virtual uint16_t port() const = 0;
  // Shows new connections another certificate for the same key.
  virtual void Present(const std::string& certificate) = 0;
  // Serves the other end of a DialSocket.
  virtual void Adopt(Fd socket) = 0;
};

// Callers are who their certificates from `authority` say. Without one, they hold a token or
// are anonymous.
absl::StatusOr<std::unique_ptr<Server>> Listen(EventLoop& loop, const Router& router,
                                               const HostPort& address,
                                               const std::string& authority, const KeyPair& own);

// Listens nowhere, and takes everyone on an adopted socket to be `caller`.
std::unique_ptr<Server> ServeSockets(EventLoop& loop, const Router& router, Identity caller);

}  // namespace coord::rpc
