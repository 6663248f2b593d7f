// The half of transport.h that serves.
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_posix.h>

#include <list>

#include "absl/strings/numbers.h"
#include "common/grpc/grpc_call.h"
#include "common/grpc/server_tls.h"
#include "common/grpc/transport.h"
#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::rpc {
namespace {

constexpr int kHandshakeTimeoutMs = 20'000;
constexpr int kIdleConnectionMs = 60'000;
// For all messages that are arriving. Beyond it, gRPC cancels calls.
constexpr size_t kBufferBytes = 4096 * kMiB;
// How many new calls one turn of the loop can take.
constexpr int kCallsAwaited = 64;

class ServerCall
    : public GrpcCall<grpc::GenericServerContext, grpc::GenericServerAsyncReaderWriter> {
 public:
  using GrpcCall::GrpcCall;

  // Waits for the next call from any client, which `arrivals` tells of.
  void Await(grpc::AsyncGenericService& service, const Completions& arrivals, Callback arrived) {
    wire_ = std::make_unique<grpc::GenericServerAsyncReaderWriter>(&context_);
    Tag* done = Then([this](bool) {
      is_done_ = true;
      Closed(absl::CancelledError("the caller hung up"));
    });
    context_.AsyncNotifyWhenDone(done);
    Tag* request = Then([this, arrived = std::move(arrived)](bool ok) {
      if (!ok) return;
      Opened("");
      arrived();
    });
    request->unless_failed = done;
    service.RequestCall(&context_, wire_.get(), completions_->queue(),
                        static_cast<grpc::ServerCompletionQueue*>(arrivals.queue()), request);
  }

  // It may be, even as it arrives: two queues tell of these.
  bool is_done() const { return is_done_; }

  const std::string& method() const { return context_.method(); }

  Identity CertifiedCaller() const {
    const auto names = context_.auth_context()->FindPropertyValues("x509_subject_alternative_name");
    if (!names.empty()) return Identity::FromUri({names[0].data(), names[0].size()});
    const absl::string_view secret = Header(kTokenHeader);
    return secret.empty() ? Identity{} : Identity{Role::kToken, "", Digest(secret)};
  }

  // A client that is generated from proto/ names none.
  uint32_t protocol() const {
    uint32_t named = 0;
    return absl::SimpleAtoi(Header(kProtocolHeader), &named) ? named : kProtocol;
  }

 private:
  absl::string_view Header(const char* name) const {
    const auto found = context_.client_metadata().find(name);
    if (found == context_.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  void StartFinish(const absl::Status& status) override {
    if (!completions_->open()) return;
    // A status travels in a header, and gRPC drops the call if those pass 8 KiB once escaped.
    constexpr size_t kLongestMessage = 2400;
    wire_->Finish({static_cast<grpc::StatusCode>(status.code()),
                   Abbreviated(status.message(), kLongestMessage)},
                  Then([](bool) {}));
  }

  bool is_done_ = false;
};

class GrpcServer : public Server {
 public:
  // Without `everyone`, callers are identified by their certificates.
  GrpcServer(EventLoop& loop, const Router& router, std::optional<Identity> everyone)
      : loop_(loop),
        completions_(Completions::Start(loop)),
        router_(router),
        everyone_(std::move(everyone)) {}

  ~GrpcServer() override {
    if (server_) server_->Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
    more_queues_.clear();
    completions_->Close();
  }

  void AddPort(const HostPort& address, const std::string& authority, const KeyPair& own) {
    builder_.AddListeningPort(address.ToString(), tls_.emplace(authority, own).Credentials(),
                              &port_);
    builder_.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeTimeoutMs);
    builder_.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionMs);
    builder_.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    // Or a ping would follow each heartbeat and status, to measure the network. A stream's window
    // then stays small too, and opens only for the message that is being read.
    builder_.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder_.SetResourceQuota(grpc::ResourceQuota().Resize(kBufferBytes));
  }

  void Present(const std::string& certificate) override { tls_->Present(certificate); }

  bool Start() {
    builder_.RegisterAsyncGenericService(&service_);
    builder_.SetMaxReceiveMessageSize(kMaxMessageBytes);
    // With this on, two coordinators would share a port without either noticing.
    builder_.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder_.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 4 * kKeepaliveMs);
    builder_.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder_.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder_.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    std::unique_ptr<grpc::CompletionQueue> queue = builder_.AddCompletionQueue();
    server_ = builder_.BuildAndStart();
    completions_->Poll(std::move(queue));
    for (int i = 0; server_ && i < (tls_ ? kCallsAwaited : 1); ++i) AwaitCall();
    return server_ != nullptr;
  }

  uint16_t port() const override { return port_; }

  void Adopt(Fd socket) override {
    grpc::AddInsecureChannelFromFd(server_.get(), socket.Release());
  }

 private:
  std::shared_ptr<Completions> QueueWithRoom() {
    if (completions_->calls < kCallsPerQueue) return completions_;
    for (const Poller& poller : more_queues_) {
      if (poller.completions->calls < kCallsPerQueue) return poller.completions;
    }
    return more_queues_.emplace_back(loop_).completions;
  }

  void AwaitCall() {
    auto call = std::make_shared<ServerCall>(QueueWithRoom());
    call->Await(service_, *completions_, [this, call] {
      AwaitCall();
      if (call->is_done()) return;
      const Identity caller = everyone_ ? *everyone_ : call->CertifiedCaller();
      const bool is_agent = caller.role == Role::kNode || caller.role == Role::kToken;
      const absl::Status matched =
          CheckProtocol(is_agent ? "coord-agent" : "coordctl", call->protocol());
      matched.ok() ? router_.Accept(call->method(), caller, call) : call->Finish(matched);
    });
  }

  EventLoop& loop_;
  std::shared_ptr<Completions> completions_;  // Hears of new calls, and serves the first of them.
  std::list<Poller> more_queues_;
  const Router& router_;
  std::optional<Identity> everyone_;
  std::optional<ServerTls> tls_;
  grpc::AsyncGenericService service_;
  grpc::ServerBuilder builder_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Listen(EventLoop& loop, const Router& router,
                                               const HostPort& address,
                                               const std::string& authority, const KeyPair& own) {
  auto server = std::make_unique<GrpcServer>(loop, router, std::nullopt);
  server->AddPort(address, authority, own);
  if (!server->Start()) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address.ToString(),
                     ": the port is in use, or the address is not one of this host's"));
  }
  return server;
}

std::unique_ptr<Server> ServeSockets(EventLoop& loop, const Router& router, Identity caller) {
  auto server = std::make_unique<GrpcServer>(loop, router, std::move(caller));
  server->Start();
  return server;
}

}  // namespace coord::rpc
