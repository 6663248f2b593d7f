#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/rpc/agent_methods.h"
#include "common/rpc/fence_methods.h"
#include "common/tls/credentials.h"

namespace coord::load {

// What all hosts share.
struct Site {
  EventLoop& loop;
  std::function<std::unique_ptr<rpc::Channel>(const Credentials&)> dial;
  Credentials token;
  absl::Duration retry_delay;
  Callback joined;  // A host is ready for the first time.

  // Now.
  int64_t ready = 0;    // Hosts that the coordinator has heard out.
  int64_t running = 0;  // Tasks.
  // So far.
  int64_t greetings = 0;      // Times that a host has become ready.
  int64_t started = 0;        // Tasks.
  int64_t fences_passed = 0;  // With a result of the right size.
  int64_t bytes = 0;          // Of the messages that hosts have received.
  std::optional<v1::Task::File> last_file;
};

// Says to a coordinator what an agent would, with a key and a connection of its own, and starts
// nothing. The ranks of `sleep` run until they are stopped. All others succeed at once, and those
// of `echo` print a line.
class Host {
 public:
  Host(Site& site, uint32_t index, std::string private_key, std::string public_key);

  void Join();
  // Gives its cards addresses that follow no pattern.
  void Scatter();
  // Each of its MPI tasks brings this much to its next fence.
  void EnterFence(size_t bytes);

 private:
  struct Task {
    v1::TaskStatus status;
    rpc::FenceStream fences;
    size_t nodes = 0;
    uint64_t fence = 0;
    size_t bytes_due = 0;
  };

  void Connect();
  void SayHello();
  void Describe();
  void OnMessage(const v1::CoordinatorMessage& message);
  void OnAssignments(const v1::Assignments& assignments);
  void OnClosed();
  void SetReady(bool ready);
  void Obey(const v1::TaskOrder& order);
  void Start(const v1::Task& order, Task& task);
  void End(Task& task, int signal);
  void Report(const Task& task, size_t new_ports = 0);
  void SendOutput(const v1::ReadOutput& request);
  void SendHeartbeat();
  void Send(v1::AgentMessage message, size_t new_ports = 0);

  Site& site_;
  const uint32_t index_;
  KeyPair own_;
  const std::string public_key_;
  bool scattered_ = false;
  bool has_been_ready_ = false;
  bool ready_ = false;
  int answers_due_ = 0;
  uint32_t ports_reserved_ = 0;
  std::optional<v1::RoundTrip> round_trip_;

  std::unique_ptr<rpc::Channel> channel_;
  rpc::Stream<v1::JoinResponse, v1::JoinRequest> join_;
  rpc::Stream<v1::CoordinatorMessage, v1::AgentMessage> control_;
  std::map<std::string, Task> tasks_;
  std::map<uint64_t, rpc::Stream<v1::OutputReceipt, v1::NodeOutput>> outputs_;
  Timer connect_timer_;
  Timer heartbeat_timer_;
};

}  // namespace coord::load
