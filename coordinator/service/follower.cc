#include "coordinator/service/follower.h"

#include <algorithm>

#include "common/job/plan.h"
#include "coordinator/job/job_machine.h"

namespace coord {

Follower::Follower(EventLoop& loop, Fleet& fleet, uint64_t reader, v1::FollowRequest request,
                   Caller caller, Callback done)
    : fleet_(fleet),
      reader_(reader),
      request_(std::move(request)),
      caller_(std::move(caller)),
      done_(loop, std::move(done)) {
  caller_.Listen({.closed = [this](const absl::Status&) { done_.Start(absl::ZeroDuration()); },
                  .drained =
                      [this] {
                        for (Node* node : std::exchange(paused_, {})) {
                          if (node->source) node->source.SetReading(true);
                        }
                      }});
}

void Follower::OnJobChanged(const v1::Job& job, int node_index) {
  if (last_event_) return;
  if (node_index >= 0) return Consider(job, node_index);
  const auto& ranks = request_.output().ranks();
  if (run_id_.empty() && !ranks.empty() &&
      *ranks.rbegin() >= job.world_size() + job.plan().nodes(0).extras_size()) {
    Notify(absl::StrCat("job ", job.id(), " has no rank above ", job.world_size() - 1, " to show"));
  }
  run_id_ = job.run_id();
  if (std::exchange(state_, job.state()) != job.state() && state_ == v1::JOB_STATE_LOST) {
    Notify(absl::StrCat("all nodes of job ", job.id(),
                        " are silent; it waits for them, or for: coordctl stop --force ",
                        job.id()));
  }
  for (int i = 0; i < job.tasks_size(); ++i) Consider(job, i);
  if (IsFinal(state_) || (request_.has_output() && !request_.output().follow())) {
    last_event_ = Summary(job);
    GiveUpOnLostNodes();
  }
}

void Follower::Consider(const v1::Job& job, int node_index) {
  const v1::NodePlan& plan = job.plan().nodes(node_index);
  const v1::TaskStatus& task = job.tasks(node_index);
  // A node that never reported the end of its task may have output that we have not heard of.
  const bool may_have_output = task.has_output() || (IsFinal(job.state()) && !task.ended());
  if (!request_.has_output() || !may_have_output || nodes_.contains(plan.name())) return;

  const v1::OutputQuery& wanted = request_.output();
  v1::OutputQuery query;
  for (const v1::RankPlan* process : ProcessesOf(plan)) {
    const v1::RankPlan& rank = *process;
    if (!wanted.ranks().empty() && !std::ranges::binary_search(wanted.ranks(), rank.rank()))
      continue;
    query.add_ranks(rank.rank());
    if (wanted.cursors().contains(rank.rank()))
      (*query.mutable_cursors())[rank.rank()] = wanted.cursors().at(rank.rank());
  }
  if (query.ranks().empty()) return;
  query.set_follow(wanted.follow());
  query.set_lossless(wanted.lossless());
  query.set_since_ns(wanted.since_ns());

  Node& node = nodes_[plan.name()];
  node.query = std::move(query);
  ++unfinished_;
  Fleet::Member* member = fleet_.Find(plan.name());
  if (member != nullptr && member->control) {
    Ask(*member, node);
  } else if (member == nullptr || !wanted.follow()) {
    FinishNode(plan.name(), node, "the node is not connected");
  }
}

void Follower::Ask(Fleet::Member& member, Node& node) {
  node.source = {};
  v1::CoordinatorMessage message;
  v1::ReadOutput& read = *message.mutable_read_output();
  read.set_reader(reader_);
  read.set_run_id(run_id_);
  *read.mutable_query() = node.query;
  member.Send(message);
}

void Follower::OnNodeConnected(Fleet::Member& member) {
  const auto node = nodes_.find(member.name());
  if (node != nodes_.end() && !node->second.finished) Ask(member, node->second);
}

void Follower::OnNodeLost(const Fleet::Member& member) {
  if (!last_event_ && member.seats.contains(run_id_)) {
    Notify(absl::StrCat("node ", member.name(), " is silent; its ranks may still be running"));
  }
  GiveUpOnLostNodes();
}

void Follower::GiveUpOnLostNodes() {
  if (!last_event_) return;
  for (auto& [name, node] : nodes_) {
    const Fleet::Member* member = fleet_.Find(name);
    if (!node.finished && (member == nullptr || member->node.state() == v1::NODE_STATE_LOST)) {
      FinishNode(name, node, "the node is lost");
    }
  }
  FinishIfDone();
}

void Follower::AcceptSource(Fleet::Member& member, Source source) {
  const auto found = nodes_.find(member.name());
  if (found == nodes_.end() || found->second.finished) return;
  Node& node = found->second;
  node.source = std::move(source);
  node.source.Listen(
      {.message = std::bind_front(&Follower::OnOutput, this, found->first, std::ref(node))});
}

void Follower::OnOutput(const std::string& name, Node& node, v1::NodeOutput output) {
  const Fleet::Member* member = fleet_.Find(name);
  const int64_t offset_ns = member == nullptr ? 0 : member->clock_offset_ns();
  for (v1::OutputChunk& chunk : *output.mutable_batch()->mutable_chunks()) {
    if (!std::ranges::binary_search(node.query.ranks(), chunk.rank())) {
      FinishNode(name, node, "it sent output of another node's rank");
      return FinishIfDone();
    }
    (*node.query.mutable_cursors())[chunk.rank()] = chunk.next();
    chunk.set_time_ns(chunk.time_ns() + offset_ns);
  }
  if (!output.batch().chunks().empty()) {
    v1::FollowEvent event;
    *event.mutable_output() = std::move(*output.mutable_batch());
    caller_.Send(event);
  }
  if (output.last()) {
    FinishNode(name, node, output.error());
    FinishIfDone();
  } else if (caller_.congested()) {
    node.source.SetReading(false);
    paused_.push_back(&node);
  }
}

void Follower::FinishNode(const std::string& name, Node& node, absl::string_view error) {
  if (!error.empty()) {
    v1::FollowEvent event;
    event.set_missing_output(absl::StrCat("output from ", name, " is missing: ", error));
    caller_.Send(event);
  }
  if (node.source) node.source.Reply(v1::SendOutputResponse());
  node.finished = true;
  --unfinished_;
}

void Follower::Notify(const std::string& notice) {
  v1::FollowEvent event;
  event.set_notice(notice);
  caller_.Send(event);
}

void Follower::FinishIfDone() {
  if (!last_event_ || unfinished_ > 0) return;
  v1::FollowEvent event;
  *event.mutable_job() = *last_event_;
  caller_.Reply(event);
  done_.Start(absl::ZeroDuration());
}

}  // namespace coord
