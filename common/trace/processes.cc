#include "common/trace/processes.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/text/display.h"
#include "common/trace/passes.h"

namespace coord::trace {
namespace {

using Process = v1::ReducedTraces::Process;

// The threads that make one row.
struct Source {
  std::string name;
  int32_t rank = -1;
  std::vector<Recording::Thread*> threads;
};

bool HasRole(const Spans& spans, std::initializer_list<Role> roles) {
  return std::ranges::any_of(
      spans, [&](const Span& span) { return std::ranges::find(roles, span.role) != roles.end(); });
}

// Tools that merge a job's traces give each rank a process, or else a thread, with "rank" in its
// name.
void AddSources(const std::string& pid, Recording::Process& process, std::vector<Source>& sources) {
  const int32_t named_rank = std::max(RankInName(process.name), RankInName(pid));
  Source whole = {"pid " + pid, named_rank};
  std::vector<Source> by_thread;
  for (auto& [tid, thread] : process.threads) {
    if (thread.spans.empty() && thread.backends == 0) continue;
    whole.threads.push_back(&thread);
    if (RankInName(thread.name) >= 0 && HasRole(thread.spans, {Role::kForward, Role::kStage})) {
      const std::string& prefix = named_rank >= 0 ? process.name : whole.name;
      by_thread.push_back({absl::StrCat(prefix, ", ", thread.name), -1, {&thread}});
    }
  }
  if (by_thread.size() > 1) {
    sources.insert(sources.end(), by_thread.begin(), by_thread.end());
  } else if (!whole.threads.empty()) {
    sources.push_back(std::move(whole));
  }
}

std::vector<Source> FindSources(Recording& recording) {
  std::vector<Source> sources;
  for (auto& [pid, process] : recording.processes) {
    if (process.on_host || !process.on_device) AddSources(pid, process, sources);
  }
  const auto runs_model = [](const Source& source) {
    return std::ranges::any_of(source.threads, [](const Recording::Thread* thread) {
      return HasRole(thread->spans, {Role::kOp, Role::kModelOp, Role::kAutograd});
    });
  };
  const bool ranks_named = std::ranges::count(sources, -1, &Source::rank) + 1 < std::ssize(sources);
  if (recording.ascend && !ranks_named && std::ranges::count_if(sources, runs_model) <= 1) {
    std::ranges::stable_partition(sources, runs_model);
    for (; sources.size() > 1; sources.pop_back()) {
      const auto& more = sources.back().threads;
      sources[0].threads.insert(sources[0].threads.end(), more.begin(), more.end());
    }
  }
  if (sources.empty()) sources.emplace_back();
  return sources;
}

class ProcessBuilder {
 public:
  ProcessBuilder(const Recording& recording, const PathFacts& facts, const Markers& markers)
      : recording_(recording), facts_(facts), markers_(markers) {}

  Process Build(const Source& source) && {
    process_.set_name(Printable(source.name));
    process_.set_rank(source.rank);
    process_.set_group(facts_.group);
    std::vector<Spans> threads;
    uint8_t backends = 0;
    for (Recording::Thread* thread : source.threads) {
      threads.push_back(std::move(thread->spans));
      backends |= thread->backends;
    }
    for (size_t bit = 0; bit < kBackendNames.size(); ++bit) {
      if (((backends >> bit) & 1) != 0) process_.add_backends(kBackendNames[bit]);
    }
    const Spans spans = JoinThreads(std::move(threads));
    marks_forwards_ = HasRole(spans, {Role::kForward, Role::kForwardBegins, Role::kMicroBatch});
    AddTasksAndPasses(FindTasks(spans), spans);
    process_.set_driver(has_driver_stages_ && process_.micro_batches().empty());
    return std::move(process_);
  }

 private:
  // The stages that are marked, or else the one that the path names, or else the steps.
  Spans FindTasks(const Spans& spans) {
    std::set<int32_t> driver_stages;
    for (const Span& span : spans) {
      if (span.role == Role::kStage && markers_.stage(span.number).of_driver) {
        driver_stages.insert(span.number);
      }
    }
    has_driver_stages_ = driver_stages.size() > 1;
    Spans stages;
    Spans steps;
    Spans numbered;  // The passes of each step, where they say which that is.
    for (const Span& span : spans) {
      if (span.role == Role::kStage) {
        if (has_driver_stages_ || !driver_stages.contains(span.number)) AddOutermost(stages, span);
      } else if (span.role == Role::kStep) {
        AddOutermost(steps, span);
      } else if ((span.role == Role::kForward || span.role == Role::kBackward) &&
                 span.number >= 0) {
        if (numbered.empty() || numbered.back().number != span.number) {
          AddOutermost(numbered, {span.start, span.end, span.number, Role::kStep});
        }
        numbered.back().end = std::max(numbered.back().end, span.end);
      }
    }
    if (!stages.empty()) return stages;
    from_path_ = facts_.stage != kNoNumber;
    if (from_path_) return {{recording_.min_time, recording_.max_time, facts_.stage, Role::kStage}};
    return steps.empty() ? numbered : steps;
  }

  void AddTasksAndPasses(const Spans& tasks, absl::Span<const Span> rest) {
    const auto take_until = [&rest](int64_t time) {
      const auto end = std::ranges::lower_bound(rest, time, {}, &Span::start);
      const absl::Span<const Span> taken = rest.first(end - rest.begin());
      rest.remove_prefix(taken.size());
      return taken;
    };
    for (const Span& span : tasks) {
      AddPasses(take_until(span.start), /*expect_forwards=*/false);
      v1::StageTask& task = AddTask(span);
      // Generation runs a model once for each token, which makes no micro-batches.
      const bool expect_forwards = !marks_forwards_ && task.stage_type() != kRolloutType;
      task.set_micro_batches_merged(AddPasses(take_until(span.end), expect_forwards));
    }
    AddPasses(rest, /*expect_forwards=*/tasks.empty());
  }

  v1::StageTask& AddTask(const Span& span) {
    v1::StageTask& task = *process_.add_tasks();
    task.set_start_ns(span.start + recording_.base_time);
    task.set_duration_ns(span.end - span.start);
    task.set_from_path(from_path_);
    if (span.role == Role::kStep) {
      task.set_name(absl::StrCat("ProfilerStep#", span.number));
      task.set_stage_type(kStepType);
      return task;
    }
    const Markers::Stage& stage = markers_.stage(span.number);
    task.set_name(stage.name);
    task.set_stage_type(stage.type);
    if (!stage.framework.empty()) ++(*process_.mutable_frameworks())[stage.framework];
    return task;
  }

  // Returns whether they may be merged.
  bool AddPasses(absl::Span<const Span> spans, bool expect_forwards) {
    if (spans.empty()) return false;
    const Passes passes = FindPasses(spans, expect_forwards);
    for (const Span& pass : passes.spans) {
      v1::MicroBatch& batch = *process_.add_micro_batches();
      batch.set_kind(pass.role == Role::kForward ? v1::MicroBatch::FORWARD
                                                 : v1::MicroBatch::BACKWARD);
      batch.set_start_ns(pass.start + recording_.base_time);
      batch.set_duration_ns(pass.end - pass.start);
    }
    if (passes.merged) process_.set_micro_batches_merged(true);
    return passes.merged;
  }

  const Recording& recording_;
  const PathFacts& facts_;
  const Markers& markers_;
  Process process_;
  bool marks_forwards_ = false;
  bool has_driver_stages_ = false;
  bool from_path_ = false;
};

}  // namespace

void AddProcesses(Recording& recording, const PathFacts& facts, const Markers& markers,
                  v1::ReducedTraces::File& file) {
  std::vector<Process> processes;
  for (const Source& source : FindSources(recording)) {
    processes.push_back(ProcessBuilder(recording, facts, markers).Build(source));
  }
  const auto is_blank = [](const Process& process) {
    return process.tasks().empty() && process.micro_batches().empty() && process.backends().empty();
  };
  if (!std::ranges::all_of(processes, is_blank)) std::erase_if(processes, is_blank);

  // A file's rank says nothing of which of several processes has it.
  if (processes.size() == 1) {
    Process& only = processes[0];
    if (recording.rank >= 0) {
      only.set_rank(recording.rank);
    } else if (facts.rank >= 0) {
      only.set_rank(facts.rank);
    }
  }
  for (Process& process : processes) *file.add_processes() = std::move(process);
}

}  // namespace coord::trace
