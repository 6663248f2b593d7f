#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/rpc/stream.h"
#include "common/tls/identity.h"

namespace coord::rpc {

// A server's methods. Every call, on any transport, is authorised here before it is read.
class Router {
 public:
  // Calls `handler(caller, first_request, stream)` for callers with `role`.
  // Role::kAnonymous admits everyone.
  template <typename Request, typename Response, typename Handler>
  void Handle(Method<Request, Response> method, Role role, Handler handler) {
    routes_[method.path] = {
        role,
        [handler](const Identity& caller, const std::string& bytes, std::shared_ptr<Call> call) {
          Stream<Request, Response> stream(std::move(call));
          Request request;
          if (!request.ParseFromString(bytes)) {
            return stream.Finish(absl::InvalidArgumentError("the request is malformed"));
          }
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

  // For transports.
  void Accept(const std::string& method, const Identity& caller,
              const std::shared_ptr<Call>& call) const;

 private:
  struct Route {
    Role role;
    std::function<void(const Identity&, const std::string&, std::shared_ptr<Call>)> start;
  };
  std::map<std::string, Route> routes_;
};

}  // namespace coord::rpc
