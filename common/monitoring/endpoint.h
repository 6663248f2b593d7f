#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/flags/flags.h"
#include "common/log/log.h"
#include "common/loop/event_loop.h"
#include "common/monitoring/metrics.h"
#include "common/net/address.h"

struct evhttp;
struct evhttp_request;

namespace coord {

// The flags that both daemons have for being watched.
struct MonitoringOptions {
  void Declare(Flags& flags);

  std::optional<HostPort> listen;
  LogFormat log_format = LogFormat::kText;
};

// Serves /metrics, /readyz and /healthz. It answers from the loop, so any answer at all shows that
// the daemon is alive.
class MonitoringEndpoint {
 public:
  struct Source {
    std::function<void(Metrics&)> collect;
    std::function<absl::Status()> readiness;
  };

  MonitoringEndpoint(EventLoop& loop, std::string state_directory);
  MonitoringEndpoint(const MonitoringEndpoint&) = delete;

  // Does nothing unless the options have an address.
  absl::Status Listen(const MonitoringOptions& options);

  // Until this is called, the daemon is alive but not ready.
  void SetSource(Source source) { source_ = std::move(source); }

 private:
  void Serve(evhttp_request* request) const;

  EventLoop& loop_;
  const int64_t started_ns_;
  const std::string state_directory_;
  Source source_;
  std::unique_ptr<evhttp, void (*)(evhttp*)> server_;
};

}  // namespace coord
