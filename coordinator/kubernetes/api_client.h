#pragma once

#include <functional>
#include <string>

#include "common/loop/event_loop.h"
#include "common/net/address.h"

namespace coord::kubernetes {

// Calls the API server with the rights of this pod's service account.
class ApiClient {
 public:
  // Each call runs `loop` until it is answered or `give_up` holds.
  static absl::StatusOr<ApiClient> ForThisPod(EventLoop& loop, std::function<bool()> give_up);

  // These return the answer's JSON. NotFound is 404, Aborted is 409, and Unavailable says that any
  // other call would fail as well.
  absl::StatusOr<std::string> Get(const std::string& path);
  absl::StatusOr<std::string> Create(const std::string& path, const std::string& object);
  // A strategic merge patch.
  absl::StatusOr<std::string> Patch(const std::string& path, const std::string& patch);

  const std::string& own_namespace() const { return namespace_; }

 private:
  ApiClient(EventLoop& loop, std::function<bool()> give_up)
      : loop_(loop), give_up_(std::move(give_up)) {}

  absl::StatusOr<std::string> Call(int method, const std::string& path, const char* content_type,
                                   const std::string& body);

  EventLoop& loop_;
  std::function<bool()> give_up_;
  HostPort server_;
  std::string namespace_;
};

}  // namespace coord::kubernetes
