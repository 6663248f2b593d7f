// The half of transport.h that dials.
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <climits>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/grpc/grpc_call.h"
#include "common/grpc/transport.h"
#include "common/job/conventions.h"

namespace coord::rpc {
namespace {

constexpr int kConnectTimeoutMs = 5'000;
// After a restart of the coordinator, all nodes queue for it at once. Those that gave up sooner
// than it reached them would only add to its work.
constexpr int kNodeConnectTimeoutMs = 20'000;
constexpr int kLocalKeepaliveMs = 2'000;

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

}  // namespace coord::rpc
