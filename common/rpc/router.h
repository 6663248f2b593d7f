#pragma once

#include <google/protobuf/message.h>

#include <map>
#include <string>
#include <vector>

#include "common/rpc/stream.h"
#include "common/tls/identity.h"

namespace coord::rpc {

// A server's methods. Every call, on any transport, is authorised here before it is read.
class Router {
 public:
  // Says whether a caller's certificate or token still counts.
  using Voucher = std::function<absl::Status(const Identity&)>;

  // Calls `handler(caller, first_request, stream)` for callers with `role`.
  // Role::kAnonymous admits everyone, but an anonymous caller's messages are not read: the handler
  // gets an empty request.
  template <typename Request, typename Response, typename Handler>
  void Handle(Method<Request, Response> method, Role role, Handler handler) {
    routes_[method.path] = {role, [this, handler](const Identity& caller, const std::string& bytes,
                                                  std::shared_ptr<Call> call) {
                              Stream<Request, Response> stream(std::move(call));
                              Request request;
                              const absl::Status parsed = Parse(caller, bytes, request);
                              if (!parsed.ok()) return stream.Finish(parsed);
                              handler(caller, std::move(request), std::move(stream));
                            }};
  }

  // Replies with what `handler(caller, request)` returns.
  template <typename Request, typename Response, typename Handler>
  void HandleUnary(Method<Request, Response> method, Role role, Handler handler) {
    Handle(method, role,
           [handler](const Identity& caller, const Request& request,
                     Stream<Request, Response> stream) { stream.Reply(handler(caller, request)); });
  }

  std::vector<std::string> Paths() const;

  // For a server that others share. From now on, each call needs `vouch` to agree, and counts
  // against its caller's limits (allowance.h).
  void Guard(Voucher vouch) { vouch_ = std::move(vouch); }

  // Ends the open calls of those who are no longer vouched for.
  void EndRevokedCalls();

  // For transports.
  void Accept(const std::string& method, const Identity& caller,
              const std::shared_ptr<Call>& call) const;

 private:
  struct Route {
    Role role;
    std::function<void(const Identity&, const std::string&, std::shared_ptr<Call>)> start;
  };
  struct Account;
  class Ticket;

  absl::Status Authorise(const std::string& method, const Route& route,
                         const Identity& caller) const;
  // Null if the router is not guarded.
  absl::StatusOr<std::shared_ptr<Ticket>> Admit(const Identity& caller,
                                                const std::shared_ptr<Call>& call) const;
  absl::Status Parse(const Identity& caller, const std::string& bytes,
                     google::protobuf::Message& request) const;

  std::map<std::string, Route> routes_;
  Voucher vouch_;
  mutable std::map<std::string, std::shared_ptr<Account>> accounts_;
};

// FailedPrecondition, unless `caller` speaks this program's protocol.
absl::Status CheckProtocol(absl::string_view caller, uint32_t protocol);

}  // namespace coord::rpc
