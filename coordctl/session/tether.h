// A job without a cluster lives in the coordctl that launched it. Other commands reach that
// process through its tether: a Unix socket in the user's private state directory.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/grpc/transport.h"

namespace coord::cli {

class Tether {
 public:
  // Serves `router` to whoever connects, as `user`.
  static absl::StatusOr<std::unique_ptr<Tether>> Listen(EventLoop& loop,
                                                        const std::string& directory,
                                                        const std::string& name,
                                                        const rpc::Router& router, Identity user);
  ~Tether();

  // NotFound: its process has gone.
  static absl::StatusOr<Fd> Connect(const std::string& directory, const std::string& name);

  // Does not disturb the process. Removes the socket of one that was killed.
  static bool IsAlive(const std::string& directory, const std::string& name);

 private:
  Tether() = default;

  std::string path_;
  Fd socket_;
  std::optional<ReadWatch> watch_;
  std::unique_ptr<rpc::Server> server_;  // Started by the first visitor: most launches have none.
};

}  // namespace coord::cli
