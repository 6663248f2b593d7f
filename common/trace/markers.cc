#include "common/trace/markers.h"

#include <google/protobuf/util/json_util.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text/display.h"
#include "coord/v1/timeline.pb.h"

namespace coord::trace {
namespace {

constexpr uint8_t kFsdp1 = 1;
constexpr uint8_t kFsdp2 = 2;
constexpr uint8_t kMegatron = 4;

// In these tables '|' parts the names, and a '*' at the end of one stands for any text.
struct StageNames {
  const char* framework;
  const char* type;
  const char* names;
  bool of_driver = false;
};

constexpr StageNames kStages[] = {
    {"verl", kRolloutType, "generate_sequences|rollout_generate|agent_loop_rollout_replica_*"},
    {"verl", "Reward", "compute_rm_score"},
    {"verl", "ActorLogProb", "compute_log_prob|actor_compute_log_prob"},
    {"verl", "Reference", "compute_ref_log_prob|ref_compute_log_prob"},
    {"verl", "CriticValues", "compute_values"},
    {"verl", "Critic", "update_critic|critic_update"},
    {"verl", "Actor", "update_actor|actor_update"},
    {"verl", "Train", "train_batch"},
    {"verl", kRolloutType, "gen", true},
    {"verl", "Reward", "reward", true},
    {"verl", "ActorLogProb", "old_log_prob", true},
    {"verl", "Reference", "ref", true},
    {"verl", "CriticValues", "values", true},
    {"verl", "Advantage", "adv", true},
    {"verl", "WeightSync", "update_weights", true},
    {"verl", "Checkpoint", "save_checkpoint", true},
    {"verl", "Validation", "testing", true},
    {"MindSpeed-RL", kRolloutType, "ActorHybridWorkerBase.generate_sequences"},
    {"MindSpeed-RL", "Reward", "Reward.compute_rm_score"},
    {"MindSpeed-RL", "ActorLogProb", "ActorHybridWorkerBase.compute_log_prob"},
    {"MindSpeed-RL", "Reference", "IntegratedWorker.compute_ref_log_prob"},
    {"MindSpeed-RL", "CriticValues", "Critic.compute_values"},
    {"MindSpeed-RL", "Critic", "Critic.update_critic"},
    {"MindSpeed-RL", "Actor", "ActorHybridWorkerBase.update|ActorRolloutHybrid.update_actor"},
    // NeMo-RL's own spelling, and the one that it may be mended to.
    {"NeMo-RL", kRolloutType, "vllm_genertion_worker/generate|vllm_generation_worker/generate"},
    {"NeMo-RL", "CriticValues", "megatron_value_worker/get_values"},
    {"NeMo-RL", "Critic", "megatron_value_worker/train"},
    {"slime", "ActorLogProb", "train_log_probs"},
    {"slime", "Actor", "train_actor"},
};

// NeMo-RL names a range "worker/operation".
constexpr std::pair<const char*, uint8_t> kNemoPolicyWorkers[] = {
    {"megatron_policy_worker/", kMegatron},
    {"dtensor_policy_worker/", 0},
    {"dtensor_policy_worker_v2/", 0},
};
constexpr std::pair<const char*, const char*> kNemoPolicyOperations[] = {
    {"generate", kRolloutType},
    {"get_logprobs", "ActorLogProb"},
    {"get_reference_policy_logprobs", "Reference"},
    {"train", "Actor"},
};

struct RoleNames {
  Role role;
  const char* names;
  uint8_t backends = 0;
};

// Of two names that match, the later wins.
constexpr RoleNames kRoles[] = {
    {Role::kStep, "ProfilerStep#*"},
    {Role::kMicroBatch, "micro_batch*"},
    {Role::kForward, "DistributedDataParallel.forward|## forward ##|forward-compute"},
    {Role::kBackward, "## backward ##|backward-compute"},
    {Role::kForward, "FullyShardedDataParallel.forward", kFsdp1},
    {Role::kNone, "FSDP::*", kFsdp2},
    {Role::kForwardBegins, "FSDP::root_pre_forward", kFsdp2},
    {Role::kModuleEnds, "FSDP::post_forward*", kFsdp2},
    {Role::kBackwardEnds, "FSDP::root_post_backward_callback", kFsdp2},
    {Role::kForward, "TransformerBlock", kMegatron},
    {Role::kLayer, "TransformerLayer", kMegatron},
    {Role::kNone, "megatron.core.*|megatron_value_worker/*|_VocabParallelCrossEntropy", kMegatron},
    {Role::kModelOp, "LinearWithGradAccumulationAndAsyncCommunication", kMegatron},
    {Role::kAutograd, "autograd::engine::evaluate_function*"},
    {Role::kTransfer, "c10d::send|c10d::recv_|c10d::recv_any_source_"},
    {Role::kOptimizer, "Optimizer.step#*"},
    {Role::kOp, "aten::*"},
    {Role::kSeed, "aten::ones_like"},
    {Role::kModelOp,
     "aten::linear|aten::matmul|aten::mm|aten::addmm|aten::bmm|aten::baddbmm|aten::einsum|"
     "aten::convolution|aten::embedding|aten::embedding_bag|aten::layer_norm|aten::rms_norm|"
     "aten::scaled_dot_product_attention|aten::lstm|aten::gru|CompiledFunction|_Linear|"
     "_LayerNormLinear"},
    // These also run while a rank prepares a transfer or waits, so they do not lengthen a pass.
    {Role::kNone,
     "aten::detach|aten::detach_|aten::empty|aten::empty_like|aten::empty_strided|aten::to|"
     "aten::_to_copy|aten::copy_|aten::view|aten::as_strided|aten::select|aten::slice|"
     "aten::narrow|aten::tensor_split|aten::item|aten::_local_scalar_dense|aten::fill_|"
     "aten::zero_|aten::lift_fresh"},
};

absl::Status CheckName(absl::string_view name) {
  if (!name.empty() && name != "*") return absl::OkStatus();
  return absl::InvalidArgumentError("a marker needs a name, and more of one than '*'");
}

absl::Status Check(const v1::MarkerTable& table) {
  if (table.stages().empty() && table.forward().empty() && table.backward().empty()) {
    return absl::InvalidArgumentError("a table names no markers");
  }
  for (const v1::MarkerTable::Stage& stage : table.stages()) {
    RETURN_IF_ERROR(CheckName(stage.name()));
    if (stage.stage_type().empty()) {
      return absl::InvalidArgumentError(Quoted(stage.name()) + " has no stage type");
    }
  }
  for (const std::string& name : table.forward()) RETURN_IF_ERROR(CheckName(name));
  for (const std::string& name : table.backward()) RETURN_IF_ERROR(CheckName(name));
  return absl::OkStatus();
}

absl::Status Convert(const v1::MarkerFile::Config& config, v1::MarkerTable& table) {
  table.set_framework(config.framework());
  for (const v1::MarkerFile::Task& task : config.tasks()) {
    v1::MarkerTable::Stage& stage = *table.add_stages();
    stage.set_name(task.task_name());
    stage.set_stage_type(task.role_name());
    for (const v1::MarkerFile::Pass& pass : task.micro_batches()) {
      if (absl::EqualsIgnoreCase(pass.type(), "FP")) {
        table.add_forward(pass.name());
      } else if (absl::EqualsIgnoreCase(pass.type(), "BP")) {
        table.add_backward(pass.name());
      } else {
        return absl::InvalidArgumentError(absl::StrCat("the type of ", Quoted(pass.name()), " is ",
                                                       Quoted(pass.type()), ", not FP or BP"));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

Markers::Markers(const v1::MarkerTables& own) {
  for (const RoleNames& row : kRoles) {
    for (const absl::string_view name : absl::StrSplit(row.names, '|')) {
      Add(name, {row.role, row.backends});
    }
  }
  for (const StageNames& row : kStages) {
    for (const absl::string_view name : absl::StrSplit(row.names, '|')) {
      AddStage(name, {"", row.type, row.framework, row.of_driver}, Find(name).backends);
    }
  }
  for (const auto& [worker, backends] : kNemoPolicyWorkers) {
    for (const auto& [operation, type] : kNemoPolicyOperations) {
      AddStage(absl::StrCat(worker, operation), {"", type, "NeMo-RL"}, backends);
    }
  }
  // Whole names last, so that the user's own patterns do not swallow them.
  for (const bool patterns : {true, false}) {
    const auto is_due = [patterns](const std::string& name) {
      return name.ends_with('*') == patterns;
    };
    for (const v1::MarkerTable& table : own.tables()) {
      for (const v1::MarkerTable::Stage& stage : table.stages()) {
        if (is_due(stage.name()))
          AddStage(stage.name(), {"", stage.stage_type(), table.framework()});
      }
      for (const std::string& name : table.forward()) {
        if (is_due(name)) Add(name, {Role::kForward});
      }
      for (const std::string& name : table.backward()) {
        if (is_due(name)) Add(name, {Role::kBackward});
      }
    }
  }
}

void Markers::Add(absl::string_view pattern, Meaning meaning) {
  if (!absl::ConsumeSuffix(&pattern, "*")) {
    Meaning& known = names_[pattern];
    meaning.backends |= known.backends;
    known = meaning;
    return;
  }
  if (pattern.empty()) return;
  prefixes_[static_cast<uint8_t>(pattern[0])].emplace_back(pattern, meaning);
  for (auto& [name, known] : names_) {
    if (absl::StartsWith(name, pattern)) known = {meaning.role, known.backends, meaning.number};
  }
}

void Markers::AddStage(absl::string_view pattern, Stage stage, uint8_t backends) {
  Add(pattern, {Role::kStage, backends, static_cast<int32_t>(stages_.size())});
  // All that a pattern matches is one stage, named by what they share.
  const size_t last = pattern.find_last_not_of("*_-#:/. ");
  const bool shorten = absl::EndsWith(pattern, "*") && last != absl::string_view::npos;
  stage.name = std::string(shorten ? pattern.substr(0, last + 1) : pattern);
  stages_.push_back(std::move(stage));
}

Meaning Markers::Find(absl::string_view name) const {
  if (name.empty()) return {};
  if (const auto known = names_.find(name); known != names_.end()) return known->second;
  const auto& prefixes = prefixes_[static_cast<uint8_t>(name[0])];
  for (auto entry = prefixes.rbegin(); entry != prefixes.rend(); ++entry) {
    if (!absl::ConsumePrefix(&name, entry->first)) continue;
    Meaning meaning = entry->second;
    const bool numbered = meaning.role == Role::kStep || meaning.role == Role::kMicroBatch;
    return !numbered || absl::SimpleAtoi(name, &meaning.number) ? meaning : Meaning();
  }
  return {};
}

absl::Status ParseMarkerFile(absl::string_view json, v1::MarkerTables& tables) {
  google::protobuf::util::JsonParseOptions options;
  // In our own form an unknown key is a slip. MindStudio's has keys that mean nothing to us.
  options.ignore_unknown_fields = absl::StrContains(json, "\"taskName\"");
  v1::MarkerFile file;
  const auto status = google::protobuf::util::JsonStringToMessage(
      std::string(absl::StripPrefix(json, kByteOrderMark)), &file, options);
  if (!status.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("not a marker file in JSON: ", std::string(status.message())));
  }
  for (const v1::MarkerFile::Config& config : file.config()) {
    RETURN_IF_ERROR(Convert(config, *file.add_tables()));
  }
  if (file.tables().empty()) {
    return absl::InvalidArgumentError(R"(it has neither "tables" nor MindStudio's "config")");
  }
  for (const v1::MarkerTable& table : file.tables()) RETURN_IF_ERROR(Check(table));
  tables.mutable_tables()->MergeFrom(file.tables());
  return absl::OkStatus();
}

}  // namespace coord::trace
