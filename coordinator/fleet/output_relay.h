#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "coord/v1/job.pb.h"
#include "coordinator/fleet/fleet.h"
#include "coordinator/fleet/intake.h"
#include "coordinator/fleet/services.h"

namespace coord {

// Brings one run's output from its nodes, at the listener's pace. A node is asked only once it has
// output, so a quiet run costs nothing here.
class OutputRelay {
 public:
  using Source = rpc::Stream<v1::NodeOutput, v1::OutputReceipt>;

  struct Listener {
    // Sets the pace, and must outlive the relay. Null: as fast as it comes.
    Intake* intake = nullptr;
    std::function<void(v1::OutputBatch)> output;
    std::function<void(const std::string&)> missing;  // Whose output cannot be read, and why.
    // Optional: asks the reader to confirm that it has all so far. The answer is OnReceipt().
    Callback ask_for_receipt;
    Callback finished;  // On a later turn of the loop than Seal(). Only this may destroy the relay.
  };

  OutputRelay(const Services& services, std::string run_id, v1::OutputQuery query,
              Listener listener);
  OutputRelay(const OutputRelay&) = delete;
  ~OutputRelay();

  // Reads from one of `job`'s nodes, or for -1 from all, as far as they have output.
  void Consider(const v1::Job& job, int node_index);
  void Read(const v1::NodePlan& plan);
  // No other node will have output, and those that are lost or removed are not waited for.
  void Seal();
  void OnReceipt();
  // Stops waiting for any node.
  void Abandon();
  // Whether a node waits for its turn at the intake, or has had one since the last call.
  bool IsBeingPaced();

 private:
  friend class OutputRelays;
  struct Node {
    bool may_send() const { return !has_sent_all && !finished; }

    v1::OutputQuery query;  // For this node's ranks, with their cursors.
    Source source;
    std::optional<Intake::Turn> turn;
    size_t expected_bytes = 0;  // Of its next batch.
    bool has_sent_all = false;
    bool finished = false;
  };

  void Ask(Fleet::Member& member, Node& node);
  void AwaitTurn(Node& node);
  void OnOutput(const std::string& name, Node& node, v1::NodeOutput output);
  void AwaitReceipt(const std::string& name, Node& node);
  void AskForReceipt();
  void GiveReceipt(const std::string& name, Node& node);
  void FinishNode(const std::string& name, Node& node, absl::string_view error);
  void GiveUpIfLost(const std::string& name, Node& node);

  const Services& services_;
  const uint64_t reader_;
  const std::string run_id_;
  const v1::OutputQuery query_;
  const Listener listener_;
  size_t unfinished_ = 0;
  bool sealed_ = false;
  bool had_turn_ = false;
  std::map<std::string, Node> nodes_;
  // One question to the reader is open at a time, and serves all nodes that had asked before it.
  std::set<std::string> in_open_question_;
  std::set<std::string> in_next_question_;
  bool has_open_question_ = false;
  Timer finished_timer_;
};

// Those that exist, for passing on what nodes do.
class OutputRelays {
 public:
  OutputRelays();

  void Accept(const Fleet::Member& member, uint64_t reader, OutputRelay::Source source);
  void OnNodeConnected(Fleet::Member& member);
  // It is lost, or has been removed.
  void OnNodeGone(const std::string& name);

 private:
  friend class OutputRelay;
  uint64_t next_reader_;
  std::map<uint64_t, OutputRelay*> by_reader_;
};

}  // namespace coord
