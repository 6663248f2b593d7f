// Works out a program's environment rules. The executor does so for real, and a dry run does so
// with the same code as far as the plan allows.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/job/environment.h"
#include "common/status/status.h"

namespace coord {

// In a test that borrows a job's environment, the job's own command, which may be its Python.
inline constexpr char kJobCommandVariable[] = "COORD_JOB_COMMAND";

// The names of what a template may ask about, beside variables.
namespace fact {
// In Task.facts.
inline constexpr char kJobId[] = "job_id";
inline constexpr char kLocalWorldSize[] = "local_world_size";
inline constexpr char kNode[] = "node";
inline constexpr char kNodeRank[] = "node_rank";
inline constexpr char kNodes[] = "nodes";
inline constexpr char kVendor[] = "vendor";
inline constexpr char kWorldSize[] = "world_size";
// Of one rank.
inline constexpr char kLocalRank[] = "local_rank";
inline constexpr char kRank[] = "rank";
// From a NodeProbe.
inline constexpr char kArch[] = "arch";
inline constexpr char kSitePackages[] = "site_packages";
inline constexpr char kUpload[] = "upload";
}  // namespace fact

// What only the node can tell.
struct NodeProbe {
  Variables account;
  std::string architecture;
  std::string upload_directory;
  std::function<bool(const std::string& path)> exists;
  // Of the Python that this environment finds.
  std::function<absl::StatusOr<std::string>(const std::vector<std::string>&)> site_packages;
};

inline bool DecidesOnNode(const v1::Program& program) {
  return !program.setup().empty() || !program.rules().empty();
}

// The variables of one of a task's ranks or, without `local_rank`, those that all of them share.
// Without `node`, what only the node knows stays a hole such as ${arch}, and so does every secret.
class RuleEvaluator {
 public:
  RuleEvaluator(const v1::Task& task, std::optional<int> local_rank, const NodeProbe* node);

  // Follows the program's rules, and returns the variables that they changed.
  absl::StatusOr<Variables> ApplyRules();

  // Sets, for setup scripts to see, the variables that depend on no rank and on no script.
  void ApplyRulesForSetup();

  // Nothing, if only the node can tell.
  absl::StatusOr<std::optional<bool>> Holds(const v1::NodeCondition& condition);

  struct Text {
    std::string value;
    bool has_holes = false;
    bool secret = false;
  };
  absl::StatusOr<Text> Expand(const v1::Template& pattern);

  // As "NAME=value" strings.
  std::vector<std::string> Environment() const;

 private:
  using Rules = google::protobuf::RepeatedPtrField<v1::EnvironmentRule>;

  absl::Status Apply(const Rules& rules);
  absl::Status Choose(const v1::EnvironmentRule& rule);
  absl::Status Edit(const v1::EnvironmentRule& rule);
  absl::StatusOr<Text> Extended(const v1::EnvironmentRule& rule);
  void LeaveToNode(const Rules& rules);
  v1::Variable& Change(const std::string& name, Text text);
  absl::StatusOr<Text> ExpandPart(const v1::Template::Part& part);
  absl::StatusOr<Text> Fact(const std::string& name) const;
  std::optional<Text> Lookup(const std::string& name) const;
  absl::Status Spend(size_t bytes);

  const v1::Task& task_;
  const std::optional<int> local_rank_;
  const NodeProbe* const node_;
  std::map<absl::string_view, const v1::Variable*> current_;
  std::map<std::string, v1::Variable> changed_;
  bool before_setup_ = false;
  size_t bytes_made_ = 0;
};

// As a job file would write it.
std::string Spelling(const v1::Template& pattern);

// The setup scripts and rules in printable lines, which hold no variable's value.
std::vector<std::string> DescribeNodeSteps(const v1::Program& program);

}  // namespace coord
