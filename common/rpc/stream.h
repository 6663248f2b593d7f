#pragma once

#include <utility>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/rpc/call.h"

namespace coord::rpc {

// The largest message: a launch with its upload, or a listing of a large cluster.
inline constexpr int kMaxMessageBytes = 80 << 20;

// A sender that can wait should, once this much is queued.
inline constexpr size_t kBacklogLimit = 512 << 10;

// A method of a service in proto/.
template <typename Request, typename Response>
struct Method {
  const char* path;
};

// Owns one end of a call. Destroying it cancels the call, unless that is finishing, and no
// callback comes afterwards. A callback may destroy it.
template <typename In, typename Out>
class Stream {
 public:
  struct Listener {
    std::function<void(In)> message;
    std::function<void(const absl::Status&)> closed;
    std::function<void()> drained;
    std::function<void(const std::string& peer_address)> connected;
    std::function<void()> half_closed;
  };

  Stream() = default;
  explicit Stream(std::shared_ptr<Call> call) : call_(std::move(call)) {}
  Stream(Stream&&) noexcept = default;
  Stream& operator=(Stream&& other) noexcept {
    const Stream replaced(std::exchange(call_, std::move(other.call_)));
    return *this;
  }
  ~Stream() {
    if (call_) call_->Abandon();
  }

  explicit operator bool() const { return call_ != nullptr; }

  void Listen(Listener listener) {
    auto parse = [call = call_.get(), deliver = std::move(listener.message),
                  closed = listener.closed](const std::string& bytes) {
      In message;
      if (!message.ParseFromString(bytes)) {
        call->Abandon();
        if (closed) closed(absl::DataLossError("the other side sent a malformed message"));
      } else if (deliver) {
        deliver(std::move(message));
      }
    };
    call_->Listen({std::move(parse), std::move(listener.closed), std::move(listener.drained),
                   std::move(listener.connected), std::move(listener.half_closed)});
  }

  void Send(const Out& message) { call_->Send(message.SerializeAsString()); }
  void Finish(absl::Status status) { call_->Finish(std::move(status)); }
  // Finishes a call that has a single response.
  void Reply(const absl::StatusOr<Out>& response) {
    if (response.ok()) Send(*response);
    Finish(response.status());
  }
  void SetReading(bool reading) { call_->SetReading(reading); }
  bool congested() const { return call_->backlog() >= kBacklogLimit; }

 private:
  std::shared_ptr<Call> call_;
};

template <typename Request, typename Response>
Stream<Response, Request> Open(Channel& channel, Method<Request, Response> method) {
  return Stream<Response, Request>(channel.Open(method.path));
}

// Starts a call that has a single response. `done` is called once, unless the result is destroyed.
template <typename Request, typename Response>
Stream<Response, Request> StartUnary(
    Channel& channel, Method<Request, Response> method, const Request& request,
    std::type_identity_t<std::function<void(absl::StatusOr<Response>)>> done,
    const std::function<void(const std::string& peer_address)>& connected = nullptr) {
  Stream<Response, Request> stream = Open(channel, method);
  auto response = std::make_shared<Response>();
  stream.Listen({.message = [response](Response message) { *response = std::move(message); },
                 .closed =
                     [response, done = std::move(done)](const absl::Status& status) {
                       status.ok() ? done(std::move(*response)) : done(status);
                     },
                 .connected = connected});
  stream.Send(request);
  return stream;
}

// Makes such a call, and runs `loop` until it is answered or `give_up` holds. The channel's
// keep-alive bounds the wait for a server that has gone.
template <typename Request, typename Response>
absl::StatusOr<Response> CallAndWait(
    EventLoop& loop, Channel& channel, Method<Request, Response> method, const Request& request,
    const std::function<bool()>& give_up = nullptr,
    const std::function<void(const std::string& peer_address)>& connected = nullptr) {
  std::optional<absl::StatusOr<Response>> result;
  const auto stream = StartUnary(
      channel, method, request,
      [&](absl::StatusOr<Response> response) { result = std::move(response); }, connected);
  loop.RunUntil([&] { return result || (give_up && give_up()); });
  return std::move(result).value_or(absl::CancelledError("interrupted"));
}

}  // namespace coord::rpc
