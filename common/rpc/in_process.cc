#include "common/rpc/in_process.h"

namespace coord::rpc {
namespace {

// A write completes when the other end has read it, which gives back-pressure.
class End : public Call {
 public:
  explicit End(EventLoop& loop) : loop_(loop) {}

  // The client's end keeps the server's alive.
  static void Connect(const std::shared_ptr<End>& client, const std::shared_ptr<End>& server) {
    client->other_ = server;
    server->other_ = client;
    client->server_ = server;
    server->Opened("");
    client->loop_.Post([client] { client->Opened("127.0.0.1"); });
  }

 private:
  std::shared_ptr<End> self() { return std::static_pointer_cast<End>(shared_from_this()); }

  void StartRead() override {
    wants_message_ = true;
    if (const auto other = other_.lock()) other->DeliverIfWanted();
  }

  void StartWrite(std::string message) override {
    outgoing_ = std::move(message);
    DeliverIfWanted();
  }

  void DeliverIfWanted() {
    const auto reader = other_.lock();
    if (!outgoing_ || !reader || !std::exchange(reader->wants_message_, false)) return;
    loop_.Post([writer = self(), reader, message = *std::exchange(outgoing_, std::nullopt)] {
      reader->Received(message);
      writer->Written();
    });
  }

  void StartFinish(const absl::Status& status) override {
    if (auto other = other_.lock()) loop_.Post([other, status] { other->Closed(status); });
  }

  void Cancel() override { StartFinish(absl::CancelledError("the other side hung up")); }

  EventLoop& loop_;
  std::weak_ptr<End> other_;
  std::shared_ptr<End> server_;
  std::optional<std::string> outgoing_;
  bool wants_message_ = false;
};

}  // namespace

std::shared_ptr<Call> InProcessChannel::Open(const std::string& method) {
  const auto client = std::make_shared<End>(loop_);
  const auto server = std::make_shared<End>(loop_);
  End::Connect(client, server);
  router_.Accept(method, caller_, server);
  return client;
}

}  // namespace coord::rpc
