#include "common/monitoring/endpoint.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "absl/strings/match.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr size_t kMaxHeaderBytes = 8 * kKiB;
constexpr int kIdleSeconds = 10;

absl::StatusOr<LogFormat> ParseLogFormat(const std::string& text) {
  if (absl::EqualsIgnoreCase(text, "text")) return LogFormat::kText;
  if (absl::EqualsIgnoreCase(text, "json")) return LogFormat::kJson;
  return absl::InvalidArgumentError(Quoted(text) + " is neither text nor json");
}

absl::StatusOr<HostPort> ParseAddressWithPort(const std::string& text) {
  if (absl::StrContains(text, ':') && !absl::EndsWith(text, "]")) return ParseHostPort(text);
  return absl::InvalidArgumentError(Quoted(text) + " is not HOST:PORT, such as 0.0.0.0:7411");
}

uint16_t PortOf(int socket) {
  sockaddr_in6 address{};  // The port is in the same place in both families.
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

void Reply(evhttp_request* request, int code, absl::string_view body) {
  evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
  evhttp_send_reply(request, code, nullptr, nullptr);
}

}  // namespace

void MonitoringOptions::Declare(Flags& flags) {
  flags.Parsed("--metrics-listen", "HOST:PORT",
               "Serve /metrics, /healthz and /readyz here, in plain HTTP", listen,
               ParseAddressWithPort);
  flags.Parsed("--log-format", "text|json", "How to write the log (default: text)", log_format,
               ParseLogFormat);
}

MonitoringEndpoint::MonitoringEndpoint(EventLoop& loop, std::string state_directory)
    : loop_(loop),
      started_ns_(WallNanos()),
      state_directory_(std::move(state_directory)),
      source_{[](Metrics&) {}, [] { return absl::UnavailableError("it is still starting"); }},
      server_(nullptr, evhttp_free) {}

absl::Status MonitoringEndpoint::Listen(const MonitoringOptions& options) {
  if (!options.listen) return absl::OkStatus();
  HostPort address = *options.listen;
  server_.reset(evhttp_new(loop_.base()));
  evhttp_set_allowed_methods(server_.get(), EVHTTP_REQ_GET);
  evhttp_set_max_headers_size(server_.get(), kMaxHeaderBytes);
  evhttp_set_max_body_size(server_.get(), 0);
  evhttp_set_timeout(server_.get(), kIdleSeconds);
  evhttp_set_default_content_type(server_.get(), "text/plain; version=0.0.4; charset=utf-8");
  const auto serve = [](evhttp_request* request, void* self) {
    static_cast<const MonitoringEndpoint*>(self)->Serve(request);
  };
  evhttp_set_gencb(server_.get(), serve, this);
  evhttp_bound_socket* socket =
      evhttp_bind_socket_with_handle(server_.get(), address.host.c_str(), address.port);
  if (socket == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("--metrics-listen: cannot listen on ", address.ToString(),
                     ": the port is in use, or the address is not one of this host's"));
  }
  address.port = PortOf(evhttp_bound_socket_get_fd(socket));
  LogInfo("metrics are at http://", address.ToString(), "/metrics");
  return absl::OkStatus();
}

void MonitoringEndpoint::Serve(evhttp_request* request) const {
  const absl::string_view path =
      absl::NullSafeStringView(evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)));
  if (path == "/healthz") return Reply(request, HTTP_OK, "ok\n");
  if (path == "/readyz") {
    const absl::Status ready = source_.readiness();
    if (ready.ok()) return Reply(request, HTTP_OK, "ok\n");
    return Reply(request, HTTP_SERVUNAVAIL, Printable(ready.message()) + "\n");
  }
  if (path != "/metrics") {
    return Reply(request, HTTP_NOTFOUND, "there are /metrics, /healthz and /readyz\n");
  }
  Metrics metrics;
  AddProcessMetrics(metrics, started_ns_, state_directory_);
  metrics.Family("coord_ready", "Whether /readyz succeeds.").Add(source_.readiness().ok());
  source_.collect(metrics);
  Reply(request, HTTP_OK, metrics.text());
}

}  // namespace coord
