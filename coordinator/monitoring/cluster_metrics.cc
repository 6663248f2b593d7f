#include "coordinator/monitoring/cluster_metrics.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "common/log/log.h"
#include "common/text/enum_label.h"
#include "coordinator/job/job_machine.h"

namespace coord {
namespace {

// The first that applies.
absl::string_view StateOf(const NodeView& view, const v1::Card& card) {
  if (card.withheld()) return "withheld";
  if (view.holders.contains(card.index())) return "held";
  if (!card.excluded().empty() || !view.topology->excluded().empty()) return "excluded";
  if (!card.unusable().empty()) return "unusable";
  if (view.node->state() != v1::NODE_STATE_READY) return "away";
  return view.Obstacle(card).empty() ? "free" : "foreign";
}

std::string LabelOf(int job_state) {
  return EnumLabel(v1::JobState_Name(static_cast<v1::JobState>(job_state)), "JOB_STATE_");
}

void AddNodes(Metrics& metrics, const std::vector<NodeView>& cluster) {
  metrics.Family("coord_node_state", "1 for the state that a node is in, and 0 for the others.");
  for (const NodeView& view : cluster) {
    for (const v1::NodeState state : {v1::NODE_STATE_READY, v1::NODE_STATE_DISCOVERING,
                                      v1::NODE_STATE_DISCONNECTED, v1::NODE_STATE_LOST}) {
      metrics.Add(
          view.node->state() == state,
          {{"node", view.name()}, {"state", EnumLabel(v1::NodeState_Name(state), "NODE_STATE_")}});
    }
  }
  metrics.Family("coord_node_excluded", "Whether a whole node is drained or quarantined.");
  for (const NodeView& view : cluster) {
    metrics.Add(!view.topology->excluded().empty(), {{"node", view.name()}});
  }
  metrics.Family("coord_node_cards", "A node's cards, by state.");
  for (const NodeView& view : cluster) {
    if (view.topology->cards().empty()) continue;
    std::map<absl::string_view, int> counts;
    for (const v1::Card& card : view.topology->cards()) ++counts[StateOf(view, card)];
    for (const char* state :
         {"withheld", "held", "excluded", "unusable", "away", "foreign", "free"}) {
      metrics.Add(counts[state], {{"node", view.name()}, {"state", state}});
    }
  }
  metrics.Family("coord_health_problem", "1 for each problem of a card or, without one, a host.");
  for (const NodeView& view : cluster) {
    std::set<std::tuple<std::string, std::string, v1::Severity>> distinct;
    for (const v1::HealthProblem& problem : view.topology->health()) {
      distinct.emplace(problem.has_card() ? absl::StrCat(problem.card().index()) : "",
                       problem.code(), problem.severity());
    }
    for (const auto& [card, code, severity] : distinct) {
      metrics.Add(1, {{"node", view.name()},
                      {"card", card},
                      {"code", code},
                      {"severity", EnumLabel(v1::Severity_Name(severity), "SEVERITY_")}});
    }
  }
}

void AddActiveJobs(Metrics& metrics, const std::vector<v1::Job>& jobs) {
  metrics.Family("coord_jobs", "Active jobs, by state.");
  for (int state = v1::JOB_STATE_STARTING; state <= v1::JobState_MAX; ++state) {
    if (IsFinal(static_cast<v1::JobState>(state))) continue;
    metrics.Add(std::ranges::count(jobs, state, &v1::Job::state), {{"state", LabelOf(state)}});
  }
  // Prometheus keeps the label "job" for itself. A job's name is hidden from other users.
  metrics.Family("coord_job_info", "1 for each active job.");
  for (const v1::Job& job : jobs) {
    metrics.Add(1, {{"job_id", absl::StrCat(job.id())},
                    {"user", job.user()},
                    {"state", LabelOf(job.state())}});
  }
  const auto add_for_each = [&](const char* name, const char* help, auto value_of) {
    metrics.Family(name, help);
    for (const v1::Job& job : jobs)
      metrics.Add(value_of(job), {{"job_id", absl::StrCat(job.id())}});
  };
  add_for_each("coord_job_ranks", "An active job's ranks.",
               [](const v1::Job& job) { return job.world_size(); });
  add_for_each("coord_job_restarts_total", "How often an active job has been restarted.",
               [](const v1::Job& job) { return job.attempt(); });
  add_for_each("coord_job_submitted_timestamp_seconds", "When an active job was submitted.",
               [](const v1::Job& job) { return job.submitted_at().seconds(); });
}

}  // namespace

void AddClusterMetrics(Metrics& metrics, const Coordinator& coordinator) {
  const auto cluster = coordinator.services().room.View();
  const auto jobs = coordinator.services().store.ListJobs(/*finished=*/0);
  if (cluster.ok()) AddNodes(metrics, *cluster);
  if (jobs.ok()) AddActiveJobs(metrics, *jobs);
  for (const absl::Status& status : {cluster.status(), jobs.status()}) {
    if (!status.ok()) LogError("some metrics are missing: ", status.message());
  }
  metrics.Family("coord_jobs_ended_total", "Jobs that have ended, by their final state.");
  for (int state = v1::JOB_STATE_STARTING; state <= v1::JobState_MAX; ++state) {
    if (IsFinal(static_cast<v1::JobState>(state))) {
      metrics.Add(coordinator.ended_jobs()[state], {{"state", LabelOf(state)}});
    }
  }
}

}  // namespace coord
