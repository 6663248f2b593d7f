#include "coordinator/fleet/output_relay.h"

#include <algorithm>

#include "common/job/conventions.h"
#include "common/job/plan.h"
#include "common/os/clock.h"
#include "coordinator/job/attempts.h"

namespace coord {

OutputRelay::OutputRelay(const Services& services, std::string run_id, v1::OutputQuery query,
                         Listener listener)
    : services_(services),
      reader_(services.relays.next_reader_++),
      run_id_(std::move(run_id)),
      query_(std::move(query)),
      listener_(std::move(listener)),
      finished_timer_(services.loop, listener_.finished) {
  services_.relays.by_reader_[reader_] = this;
}

OutputRelay::~OutputRelay() { services_.relays.by_reader_.erase(reader_); }

void OutputRelay::Consider(const v1::Job& job, int node_index) {
  if (node_index >= 0) {
    if (MayHaveOutput(job, node_index)) Read(job.plan().nodes(node_index));
    return;
  }
  for (int i = 0; i < job.tasks_size(); ++i) Consider(job, i);
}

void OutputRelay::Read(const v1::NodePlan& plan) {
  if (sealed_ || nodes_.contains(plan.name())) return;
  v1::OutputQuery query;
  for (const v1::RankPlan* process : ProcessesOf(plan)) {
    const uint32_t rank = process->rank();
    if (!query_.ranks().empty() && !std::ranges::binary_search(query_.ranks(), rank)) continue;
    query.add_ranks(rank);
    if (query_.cursors().contains(rank))
      (*query.mutable_cursors())[rank] = query_.cursors().at(rank);
  }
  if (query.ranks().empty()) return;
  query.set_follow(query_.follow());
  query.set_lossless(query_.lossless());
  query.set_since_ns(query_.since_ns());

  Node& node = nodes_[plan.name()];
  node.query = std::move(query);
  ++unfinished_;
  Fleet::Member* member = services_.fleet.Find(plan.name());
  if (member != nullptr && member->control) {
    Ask(*member, node);
  } else if (member == nullptr || !query_.follow()) {
    FinishNode(plan.name(), node, "the node is not connected");
  }
}

void OutputRelay::Seal() {
  if (std::exchange(sealed_, true)) return;
  for (auto& [name, node] : nodes_) GiveUpIfLost(name, node);
  if (unfinished_ == 0) finished_timer_.Start(absl::ZeroDuration());
}

void OutputRelay::Abandon() {
  for (auto& [name, node] : nodes_) {
    if (!node.finished) FinishNode(name, node, "a task of the run has not ended");
  }
}

bool OutputRelay::IsBeingPaced() {
  return std::exchange(had_turn_, false) || std::ranges::any_of(nodes_, [](const auto& entry) {
           return entry.second.turn && entry.second.turn->is_waiting();
         });
}

void OutputRelay::AwaitTurn(Node& node) {
  if (listener_.intake == nullptr) return;
  if (!node.turn) {
    node.turn.emplace(*listener_.intake, [this, &node] {
      had_turn_ = true;
      if (node.source) node.source.SetReading(true);
    });
  }
  node.source.SetReading(false);
  node.turn->Await(node.expected_bytes);
}

void OutputRelay::Ask(Fleet::Member& member, Node& node) {
  node.source = {};
  in_open_question_.erase(member.name());
  in_next_question_.erase(member.name());
  v1::CoordinatorMessage message;
  v1::ReadOutput& read = *message.mutable_read_output();
  read.set_reader(reader_);
  read.set_run_id(run_id_);
  *read.mutable_query() = node.query;
  member.Send(message);
}

void OutputRelay::OnOutput(const std::string& name, Node& node, v1::NodeOutput output) {
  if (!node.may_send()) return;
  const Fleet::Member* member = services_.fleet.Find(name);
  const int64_t offset_ns = member == nullptr ? 0 : member->clock_offset_ns();
  for (v1::OutputChunk& chunk : *output.mutable_batch()->mutable_chunks()) {
    if (!std::ranges::binary_search(node.query.ranks(), chunk.rank()))
      return FinishNode(name, node, "it sent output of another node's rank");
    (*node.query.mutable_cursors())[chunk.rank()] = chunk.next();
    chunk.set_time_ns(chunk.time_ns() + offset_ns);
  }
  const size_t bytes = output.batch().ByteSizeLong();
  if (!output.batch().chunks().empty()) listener_.output(std::move(*output.mutable_batch()));
  if (!output.error().empty()) return FinishNode(name, node, output.error());
  node.has_sent_all = output.last();
  if (bytes > 0)
    node.expected_bytes = std::min(bytes, kSmallBatchBytes) * (kFullBatchBytes / kSmallBatchBytes);
  output.last() ? node.turn.reset() : AwaitTurn(node);
  if (output.last() || output.wants_receipt()) AwaitReceipt(name, node);
}

void OutputRelay::AwaitReceipt(const std::string& name, Node& node) {
  if (!query_.lossless() || !listener_.ask_for_receipt) return GiveReceipt(name, node);
  in_next_question_.insert(name);
  AskForReceipt();
}

void OutputRelay::AskForReceipt() {
  if (has_open_question_ || in_next_question_.empty()) return;
  has_open_question_ = true;
  in_open_question_ = std::exchange(in_next_question_, {});
  listener_.ask_for_receipt();
}

void OutputRelay::OnReceipt() {
  has_open_question_ = false;
  for (const std::string& name : std::exchange(in_open_question_, {})) {
    // It has asked again, with its last message, and that answer will do for both.
    if (!in_next_question_.contains(name)) GiveReceipt(name, nodes_.at(name));
  }
  AskForReceipt();
}

void OutputRelay::GiveReceipt(const std::string& name, Node& node) {
  if (node.finished) return;
  node.has_sent_all ? FinishNode(name, node, "") : node.source.Send(v1::OutputReceipt());
}

void OutputRelay::FinishNode(const std::string& name, Node& node, absl::string_view error) {
  if (!error.empty()) listener_.missing(absl::StrCat("output from ", name, " is missing: ", error));
  if (node.source) node.source.Finish(absl::OkStatus());
  node.turn.reset();
  node.finished = true;
  if (--unfinished_ == 0 && sealed_) finished_timer_.Start(absl::ZeroDuration());
}

void OutputRelay::GiveUpIfLost(const std::string& name, Node& node) {
  const Fleet::Member* member = services_.fleet.Find(name);
  if (!node.finished && (member == nullptr || member->node.state() == v1::NODE_STATE_LOST))
    FinishNode(name, node, node.has_sent_all ? "" : "the node is lost");
}

// So that an agent's answer to an earlier coordinator matches no reader of ours.
OutputRelays::OutputRelays() : next_reader_(WallNanos()) {}

void OutputRelays::Accept(const Fleet::Member& member, uint64_t reader,
                          OutputRelay::Source source) {
  const auto relay = by_reader_.find(reader);
  if (relay == by_reader_.end()) return;
  const auto found = relay->second->nodes_.find(member.name());
  if (found == relay->second->nodes_.end() || !found->second.may_send()) return;
  OutputRelay::Node& node = found->second;
  node.source = std::move(source);
  node.expected_bytes = kFullBatchBytes;
  relay->second->AwaitTurn(node);
  node.source.Listen({.message = std::bind_front(&OutputRelay::OnOutput, relay->second,
                                                 found->first, std::ref(node))});
}

void OutputRelays::OnNodeConnected(Fleet::Member& member) {
  for (const auto& [reader, relay] : by_reader_) {
    const auto node = relay->nodes_.find(member.name());
    if (node != relay->nodes_.end() && node->second.may_send()) relay->Ask(member, node->second);
  }
}

void OutputRelays::OnNodeGone(const std::string& name) {
  for (const auto& [reader, relay] : by_reader_) {
    const auto node = relay->nodes_.find(name);
    if (relay->sealed_ && node != relay->nodes_.end()) relay->GiveUpIfLost(name, node->second);
  }
}

}  // namespace coord
