#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "common/loop/event_loop.h"
#include "common/rpc/call.h"
#include "common/tls/credentials.h"

namespace coord::rpc {

using Dialer = std::function<std::unique_ptr<Channel>(const Credentials&)>;

// A channel that keeps its certificate fresh. Calls that are open stay on their connection, and
// new ones use the new certificate. The key never changes, so a renewal can be cut off at any
// point, and cannot escape a revocation.
class RenewingChannel : public Channel {
 public:
  struct Owner {
    std::function<absl::Status(const KeyPair&)> save;
    std::function<void(const absl::Status&)> complain;  // Once for each kind of failure in a row.
    // For a node, which can join again when it is too late to renew.
    std::function<absl::StatusOr<std::string>()> join_secret;
  };

  RenewingChannel(EventLoop& loop, Dialer dial, Credentials credentials, const Validity& validity,
                  Owner owner);

  std::shared_ptr<Call> Open(const std::string& method) override;

  // It starts to as soon as it is made, if that is due.
  bool renewing() const { return attempt_ != nullptr; }

 private:
  struct Connection {
    std::unique_ptr<Channel> channel;
    std::vector<std::weak_ptr<Call>> calls;
  };

  absl::Duration Period() const;
  void Tick();
  absl::Status Ask();
  absl::Status Adopt(const std::string& certificate);
  void Conclude(const absl::Status& status);

  const Dialer dial_;
  Credentials credentials_;
  Validity validity_;
  const Owner owner_;
  std::list<Connection> connections_;  // The last is the current one.
  std::shared_ptr<void> attempt_;      // The stream of a Renew or a Join.
  bool overdue_ = false;
  absl::StatusCode last_outcome_ = absl::StatusCode::kOk;
  Timer timer_;
};

}  // namespace coord::rpc
