#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/rpc/cluster_methods.h"
#include "common/tls/credentials.h"
#include "coordctl/session/purpose.h"

namespace coord::cli {

// A command's connection: to the configured cluster, or else to a coordinator in this process.
class Session {
 public:
  struct Options {
    std::string config;
    bool local = false;
  };

  // Finds out which of the two it is, and says so if there is no cluster. Until then there is none.
  absl::Status Configure(const Options& options);
  bool local() const { return !credentials_.has_value(); }

  // Replaces any earlier connection, whose calls then never end.
  absl::Status Connect(const Purpose& purpose);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(rpc::Method<Request, Response> method, const Request& request) {
    absl::StatusOr<Response> response = rpc::CallAndWait(loop_, *channel_, method, request);
    // The coordctl that ran the job has just left, so the answer is now in the history.
    if (local() && absl::IsUnavailable(response.status())) {
      RETURN_IF_ERROR(Reconnect());
      response = rpc::CallAndWait(loop_, *channel_, method, request);
    }
    return response;
  }

  struct Effort {
    // It calls `reached` once it has got through.
    std::function<absl::Status(const Callback& reached)> attempt;
    std::function<void(const absl::Status&)> lost;
    std::function<bool()> give_up;
  };

  // Makes an attempt, and more on new connections for as long as a coordinator that was there a
  // moment ago is unavailable. Returns how the last one ended.
  absl::Status Persist(const Effort& effort);

  absl::Status Reconnect() { return Connect(purpose_); }
  EventLoop& loop() { return loop_; }
  rpc::Channel& channel() { return *channel_; }

  // Not without a cluster. Its address is the file's, whatever COORD_COORDINATOR says.
  const Credentials& credentials() const { return *credentials_; }

 private:
  absl::Status Dial();

  EventLoop loop_;
  std::optional<Credentials> credentials_;
  std::string path_;  // Of the credentials.
  HostPort address_;
  Purpose purpose_;
  bool reached_ = false;  // By any Persist, since the connection was last lost.
  std::unique_ptr<rpc::Channel> channel_;
};

}  // namespace coord::cli
