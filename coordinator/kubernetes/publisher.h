#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "common/flags/flags.h"
#include "common/monitoring/metrics.h"
#include "coordinator/fleet/fleet.h"
#include "coordinator/kubernetes/node_report.h"

namespace coord::kubernetes {

struct Options {
  void Declare(Flags& flags);

  std::string join_secret;
  bool conditions = false;
  bool taint = false;
};

// Keeps the join token's Secret and the nodes' reports up to date. The coordinator's loop only
// notes what has changed. A thread of its own makes the calls, and repeats those that fail.
class Publisher {
 public:
  Publisher(EventLoop& loop, const Fleet& fleet, Options options);
  ~Publisher();

  // Does nothing unless an option asks for something.
  absl::Status Start(const std::string& token_file);

  void AddMetrics(Metrics& metrics) const;

 private:
  // On the coordinator's loop.
  void Survey();

  // On the thread.
  void Work();
  absl::Status PublishToken();
  absl::Status PublishNode(const std::string& name);
  absl::Status PublishPending();

  const Fleet& fleet_;
  const Options options_;
  std::map<std::string, NodeReport> surveyed_;
  Timer survey_timer_;

  std::atomic<size_t> backlog_ = 0;
  std::atomic<uint64_t> failures_ = 0;

  // The thread's. The coordinator only posts to its loop.
  EventLoop work_loop_;
  std::optional<ApiClient> api_;
  std::string token_file_;
  std::map<std::string, NodeReport> reports_;
  std::set<std::string> pending_;  // Names of nodes, and the empty name for the token.
  std::set<std::string> strangers_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace coord::kubernetes
