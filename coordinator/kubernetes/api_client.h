#pragma once

#include <google/protobuf/struct.pb.h>

#include <functional>
#include <string>

#include "common/loop/event_loop.h"
#include "common/net/address.h"

namespace coord::kubernetes {

using Json = google::protobuf::Value;

// The member at a `path` such as "metadata.name". If there is none, it reads as empty.
const Json& At(const Json& object, absl::string_view path);

// Calls the API server with the rights of this pod's service account.
class ApiClient {
 public:
  // Each call runs `loop` until it is answered or `give_up` holds.
  static absl::StatusOr<ApiClient> ForThisPod(EventLoop& loop, std::function<bool()> give_up);

  // NotFound is 404, Aborted is 409, and Unavailable says that any
  // other call would fail as well.
  absl::StatusOr<Json> Get(const std::string& path);
  absl::StatusOr<Json> Create(const std::string& path, const std::string& object);
  // A strategic merge patch.
  absl::StatusOr<Json> Patch(const std::string& path, const std::string& patch);

  const std::string& own_namespace() const { return namespace_; }

 private:
  ApiClient(EventLoop& loop, std::function<bool()> give_up)
      : loop_(loop), give_up_(std::move(give_up)) {}

  absl::StatusOr<Json> Call(int method, const std::string& path, const char* content_type,
                            const std::string& body);

  EventLoop& loop_;
  std::function<bool()> give_up_;
  HostPort server_;
  std::string namespace_;
};

}  // namespace coord::kubernetes
