#include "common/rpc/router.h"

#include "absl/strings/str_cat.h"
#include "common/text/display.h"

namespace coord::rpc {

std::vector<std::string> Router::Paths() const {
  std::vector<std::string> paths;
  paths.reserve(routes_.size());
  for (const auto& [path, route] : routes_) paths.push_back(path);
  return paths;
}

void Router::Accept(const std::string& method, const Identity& caller,
                    const std::shared_ptr<Call>& call) const {
  const auto found = routes_.find(method);
  if (found == routes_.end()) {
    return call->Finish(absl::UnimplementedError(absl::StrCat(
        "the coordinator has no method ", Quoted(method), "; is it an older version?")));
  }
  const Route& route = found->second;
  if (route.role != Role::kAnonymous && caller.role == Role::kAnonymous) {
    return call->Finish(absl::UnauthenticatedError(
        absl::StrCat(method, " needs a client certificate from this cluster")));
  }
  const bool outranks = caller.role == Role::kAdmin && route.role == Role::kUser;
  if (route.role != Role::kAnonymous && caller.role != route.role && !outranks) {
    return call->Finish(absl::PermissionDeniedError(absl::StrCat(
        method, " is only for the role ", RoleName(route.role),
        ", and this certificate is that of ", RoleName(caller.role), " ", caller.name)));
  }
  // The transport keeps the call alive while it waits for this message.
  call->Listen({.message = [&route, caller, call = call.get()](const std::string& bytes) {
    call->Listen({});
    route.start(caller, bytes, call->shared_from_this());
  }});
}

}  // namespace coord::rpc
