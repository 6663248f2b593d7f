#include "common/rpc/socket_call.h"

#include <sys/socket.h>

#include <cerrno>

namespace coord::rpc {
namespace {

class SocketCall : public Call {
 public:
  SocketCall(EventLoop& loop, Fd socket)
      : socket_(std::move(socket)),
        readable_(loop, socket_.get(), [this] { Read(); }),
        writable_(loop, socket_.get(), [this] { Write(); }) {
    readable_.SetEnabled(false);
    Opened("");
  }

 private:
  void StartRead() override { readable_.SetEnabled(true); }
  void StartWrite(std::string message) override {
    outgoing_ = std::move(message);
    writable_.Start();
  }
  void StartFinish(const absl::Status&) override { Cancel(); }
  void Cancel() override { shutdown(socket_.get(), SHUT_RDWR); }

  void Read() {
    const std::shared_ptr<Call> kept_alive = shared_from_this();
    char packet[kMaxPacketBytes];
    const ssize_t size = recv(socket_.get(), packet, sizeof packet, MSG_DONTWAIT | MSG_TRUNC);
    if (size < 0 && errno == EAGAIN) return;
    readable_.SetEnabled(false);
    if (size <= 0 || size > std::ssize(packet)) return Close();
    Received(std::string(packet, size));
  }

  void Write() {
    const std::shared_ptr<Call> kept_alive = shared_from_this();
    if (send(socket_.get(), outgoing_.data(), outgoing_.size(), MSG_DONTWAIT) >= 0)
      return Written();
    errno == EAGAIN ? writable_.Start() : Close();
  }

  void Close() { Closed(absl::UnavailableError("the other process has hung up")); }

  const Fd socket_;
  ReadWatch readable_;
  WriteWatch writable_;
  std::string outgoing_;
};

}  // namespace

std::shared_ptr<Call> CallOverSocket(EventLoop& loop, Fd socket) {
  return std::make_shared<SocketCall>(loop, std::move(socket));
}

}  // namespace coord::rpc
