// This uses gRPC's generic asynchronous API. Generic, so that one piece of code serves every
// method; asynchronous, because in gRPC 1.51 the threads behind the callback API sleep for 100 ms
// after each idle second, and a launch would wait for them.
#include "common/grpc/transport.h"

#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_posix.h>
#include <malloc.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <list>
#include <thread>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "common/grpc/lean_openssl.h"
#include "common/grpc/server_tls.h"
#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::rpc {
namespace {

constexpr int kConnectTimeoutMs = 5'000;
// After a restart of the coordinator, all nodes queue for it at once. Those that gave up sooner
// than it reached them would only add to its work.
constexpr int kNodeConnectTimeoutMs = 20'000;
constexpr int kKeepaliveMs = 15'000;
constexpr int kLocalKeepaliveMs = 2'000;
constexpr int kHandshakeTimeoutMs = 20'000;
constexpr int kIdleConnectionMs = 60'000;
// For all messages that are arriving. Beyond it, gRPC cancels calls.
constexpr size_t kBufferBytes = 4096 * kMiB;
// Debian's gRPC searches a queue's unfinished operations whenever one ends, so a large cluster's
// calls are spread over several. Each has a thread, and waking that costs more than a short search.
constexpr size_t kCallsPerQueue = 12'000;
// How many new calls one turn of the loop can take.
constexpr int kCallsAwaited = 64;

// Headers, so that a call can be refused before any of its request is read.
constexpr char kProtocolHeader[] = "coord-protocol";
constexpr char kTokenHeader[] = "coord-token-bin";

// What to do when an operation completes.
struct Tag {
  std::function<void(bool ok)> handler;
  Tag* unless_failed = nullptr;  // Another tag, which gRPC never returns if this operation fails.
};

// A completion queue whose results are handled on the loop's thread.
class Completions : public std::enable_shared_from_this<Completions> {
 public:
  static std::shared_ptr<Completions> Start(EventLoop& loop) {
    // Never shut down: that would only delay exit. gRPC's own log repeats what our errors say.
    [[maybe_unused]] static const bool initialised = [] {
      setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
      // Names then resolve as for any other program here. The c-ares resolver also leaks.
      setenv("GRPC_DNS_RESOLVER", "native", /*replace=*/0);
      // Debian leaves this debugging aid on, and it slows each of gRPC's many locks.
      absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
      // Or the buffers of a stream would be returned to the kernel and faulted in for each message.
      mallopt(M_MMAP_THRESHOLD, 2 * kMiB);
      mallopt(M_TRIM_THRESHOLD, 8 * kMiB);
      MakeOpenSslLean();
      grpc_init();
      return true;
    }();
    return std::shared_ptr<Completions>(new Completions(loop));
  }

  void Poll(std::unique_ptr<grpc::CompletionQueue> queue) {
    queue_ = std::move(queue);
    thread_ = std::thread([this] {
      void* tag = nullptr;
      for (bool ok = false; queue_->Next(&tag, &ok);) {
        std::shared_ptr<Tag> done(static_cast<Tag*>(tag), [ok](Tag* finished) {
          if (!ok) delete finished->unless_failed;
          delete finished;
        });
        loop_.Post([self = shared_from_this(), ok, done = std::move(done)] {
          if (self->open()) done->handler(ok);
        });
      }
    });
  }

  // Every call must have been cancelled. No handler runs afterwards, and no operation may start.
  void Close() {
    open_ = false;
    queue_->Shutdown();
    thread_.join();
  }

  bool open() const { return open_; }
  grpc::CompletionQueue* queue() const { return queue_.get(); }

  std::atomic<size_t> calls = 0;  // That use the queue.

 private:
  explicit Completions(EventLoop& loop) : loop_(loop) {}

  EventLoop& loop_;
  std::unique_ptr<grpc::CompletionQueue> queue_;
  std::thread thread_;
  bool open_ = true;
};

// Polls a queue of its own for as long as it exists.
struct Poller {
  explicit Poller(EventLoop& loop) : completions(Completions::Start(loop)) {
    completions->Poll(std::make_unique<grpc::CompletionQueue>());
  }
  Poller(const Poller&) = delete;
  ~Poller() { completions->Close(); }

  const std::shared_ptr<Completions> completions;
};

// What the two ends of a call have in common.
template <typename Context, typename Wire>
class GrpcCall : public Call {
 public:
  explicit GrpcCall(std::shared_ptr<Completions> completions)
      : completions_(std::move(completions)) {
    ++completions_->calls;
  }
  ~GrpcCall() override { --completions_->calls; }

  void Cancel() override { context_.TryCancel(); }

 protected:
  // An operation's tag. It keeps the call alive until `handler` has run.
  Tag* Then(std::function<void(bool ok)> handler) {
    return new Tag{
        [self = shared_from_this(), handler = std::move(handler)](bool ok) { handler(ok); }};
  }

  virtual void NoMoreMessages() { HalfClosed(); }

  void StartRead() override {
    if (!completions_->open()) return;
    wire_->Read(&incoming_, Then([this](bool ok) {
      if (!ok) return NoMoreMessages();
      std::vector<grpc::Slice> slices;
      (void)incoming_.Dump(&slices);
      std::string message;
      message.reserve(incoming_.Length());
      for (const grpc::Slice& slice : slices) {
        message.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
      }
      incoming_.Clear();
      Received(message);
    }));
  }

  void StartWrite(std::string message) override {
    if (!completions_->open()) return;
    auto* bytes = new std::string(std::move(message));
    const grpc::Slice slice(
        bytes->data(), bytes->size(), [](void* owner) { delete static_cast<std::string*>(owner); },
        bytes);
    // A write fails only when the call is closing, which is reported by other means.
    wire_->Write(grpc::ByteBuffer(&slice, 1), write_options_, Then([this](bool ok) {
                   if (ok) Written();
                 }));
  }

  std::shared_ptr<Completions> completions_;
  Context context_;
  std::unique_ptr<Wire> wire_;
  grpc::ByteBuffer incoming_;
  grpc::WriteOptions write_options_;
};

// "10.0.0.1" from "ipv4:10.0.0.1:7410".
std::string PeerAddress(const std::string& uri) {
  const absl::StatusOr<HostPort> peer = ParseHostPort(
      absl::StrReplaceAll(uri.substr(uri.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}}));
  return peer.ok() ? peer->host : "";
}

// Puts gRPC's account of a failed connection into words that name the host and the cause.
absl::Status Explain(const grpc::Status& status, const std::string& server) {
  const std::string& detail = status.error_message();
  if (status.error_code() != grpc::UNAVAILABLE && status.error_code() != grpc::CANCELLED) {
    return {static_cast<absl::StatusCode>(status.error_code()), detail};
  }
  if (absl::StrContains(detail, "SSL_ERROR_SSL") || absl::StrContains(detail, "PROTOCOL_FAILURE")) {
    return absl::UnauthenticatedError(
        absl::StrCat("the TLS handshake with ", server,
                     " failed: it is not the coordinator that issued this token or credential, or "
                     "the clock of this host or of that one is wrong"));
  }
  std::string cause = detail;
  if (absl::StrContains(detail, "DNS resolution failed")) {
    cause = "the name does not resolve";
  } else if (absl::StrContains(detail, "timed out") || absl::StrContains(detail, "imeout") ||
             absl::StrContains(detail, "Handshake read failed")) {
    cause = "it does not answer";
  } else if (const size_t colon = detail.rfind(": "); colon != std::string::npos) {
    cause = detail.substr(colon + 2);
  }
  return absl::UnavailableError(absl::StrCat("cannot reach ", server, ": ", cause));
}

// How a channel's calls are made.
struct Manners {
  std::string join_secret;
  bool one_request = false;  // Others' servers may wait to be told that no second request follows.
  std::string host;          // As it was dialled.
};

class ClientCall : public GrpcCall<grpc::ClientContext, grpc::GenericClientAsyncReaderWriter> {
 public:
  using Registry = absl::flat_hash_set<ClientCall*>;

  ClientCall(std::shared_ptr<Completions> completions, std::shared_ptr<Registry> registry,
             std::string server)
      : GrpcCall(std::move(completions)),
        registry_(std::move(registry)),
        server_(std::move(server)) {
    registry_->insert(this);
  }
  ~ClientCall() override { registry_->erase(this); }

  void Start(grpc::GenericStub& stub, const std::string& method, const Manners& manners) {
    if (manners.one_request) write_options_.set_last_message();
    context_.AddMetadata(kProtocolHeader, absl::StrCat(kProtocol));
    if (!manners.join_secret.empty()) context_.AddMetadata(kTokenHeader, manners.join_secret);
    wire_ = stub.PrepareCall(&context_, method, completions_->queue());
    wire_->StartCall(Then([this, host = manners.host](bool ok) {
      // Current releases of gRPC name the peer only once it has answered.
      const std::string peer = ok ? PeerAddress(context_.peer()) : "";
      ok ? Opened(peer.empty() ? host : peer) : NoMoreMessages();
    }));
  }

 private:
  void NoMoreMessages() override {
    wire_->Finish(&status_, Then([this](bool) { Closed(Explain(status_, server_)); }));
  }
  void StartFinish(const absl::Status&) override { Cancel(); }

  std::shared_ptr<Registry> registry_;
  std::string server_;
  grpc::Status status_;
};

class GrpcChannel : public Channel {
 public:
  GrpcChannel(std::shared_ptr<Poller> poller, std::shared_ptr<grpc::Channel> channel,
              std::string server, Manners manners = {})
      : poller_(std::move(poller)),
        stub_(std::move(channel)),
        server_(std::move(server)),
        manners_(std::move(manners)) {}

  ~GrpcChannel() override {
    for (ClientCall* call : *calls_) call->Cancel();
  }

  std::shared_ptr<Call> Open(const std::string& method) override {
    auto call = std::make_shared<ClientCall>(poller_->completions, calls_, server_);
    call->Start(stub_, method, manners_);
    return call;
  }

 private:
  std::shared_ptr<Poller> poller_;
  grpc::GenericStub stub_;
  std::string server_;
  Manners manners_;
  std::shared_ptr<ClientCall::Registry> calls_ = std::make_shared<ClientCall::Registry>();
};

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

grpc::ChannelArguments ClientArguments(int keepalive_ms) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive_ms);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return arguments;
}

std::unique_ptr<Channel> DialWith(std::shared_ptr<Poller> poller, const Credentials& credentials,
                                  bool from_node) {
  grpc::ChannelArguments arguments = ClientArguments(kKeepaliveMs);
  arguments.SetSslTargetNameOverride(kCoordinatorName);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,  // So gRPC names it.
                   from_node ? kNodeConnectTimeoutMs : kConnectTimeoutMs);
  // A node receives little, and would follow each heartbeat with a ping to measure the network.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, from_node ? 0 : 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2'000);
  const std::string address = credentials.coordinator.ToString();
  // gRPC starts a thread to resolve a name.
  const std::string& host = credentials.coordinator.host;
  const char* scheme = IsIpAddress(host) && !absl::StrContains(host, ':') ? "ipv4:" : "dns:///";
  const auto tls = grpc::SslCredentials(
      {credentials.authority, credentials.own.private_key, credentials.own.certificate});
  return std::make_unique<GrpcChannel>(
      std::move(poller), grpc::CreateCustomChannel(scheme + address, tls, arguments),
      "the coordinator at " + address,
      Manners{.join_secret = credentials.join_secret, .host = host});
}

}  // namespace

std::unique_ptr<Channel> Dial(EventLoop& loop, const Credentials& credentials) {
  return DialWith(std::make_shared<Poller>(loop), credentials, /*from_node=*/false);
}

std::unique_ptr<Channel> DialFromNode(EventLoop& loop, const Credentials& credentials) {
  return DialWith(std::make_shared<Poller>(loop), credentials, /*from_node=*/true);
}

std::function<std::unique_ptr<Channel>(const Credentials&)> DialerForMany(EventLoop& loop) {
  return [&loop, poller = std::shared_ptr<Poller>()](const Credentials& credentials) mutable {
    if (!poller || poller->completions->calls >= kCallsPerQueue)
      poller = std::make_shared<Poller>(loop);
    return DialWith(poller, credentials, /*from_node=*/true);
  };
}

std::unique_ptr<Channel> DialSocket(EventLoop& loop, Fd socket) {
  auto poller = std::make_shared<Poller>(loop);
  return std::make_unique<GrpcChannel>(
      std::move(poller),
      grpc::CreateCustomInsecureChannelFromFd("local", socket.Release(),
                                              ClientArguments(kLocalKeepaliveMs)),
      "the coordctl that runs this job (is it suspended?)");
}

std::unique_ptr<Channel> DialForeign(EventLoop& loop, const std::string& path, std::string server) {
  auto poller = std::make_shared<Poller>(loop);
  grpc::ChannelArguments arguments = ClientArguments(/*keepalive_ms=*/INT_MAX);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2'000);
  return std::make_unique<GrpcChannel>(
      std::move(poller),
      grpc::CreateCustomChannel("unix:" + path, grpc::InsecureChannelCredentials(), arguments),
      std::move(server), Manners{.one_request = true});
}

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
