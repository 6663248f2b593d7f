#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "coordctl/migrate/dialect.h"

namespace coord::cli {
namespace {

using enum ForeignFlag::Treatment;

constexpr char kOneNodeOnly[] = "ignored on one node; refused on more, as the command runs once";
constexpr char kNoRendezvous[] = "the coordinator assigns the ranks";
constexpr char kNoAgent[] = "it tunes torchrun's own agent";
constexpr char kUseLog[] = "use --log FILE, which keeps every rank's lines";

constexpr ForeignFlag kFlags[] = {
    {"--nnodes", 1, kRead, "--nodes; MIN:MAX only if they are equal"},
    {"--nproc-per-node", 1, kRead, "--ranks-per-node; gpu, npu and auto are one for each card"},
    {"--standalone", 0, kRead, "--local"},
    {"--module -m", 0, kRead, "python3 -u -m COMMAND"},
    {"--no-python", 0, kRead, "COMMAND, without $PYTHON_EXEC or python3"},
    {"--node-rank", 1, kRead, kOneNodeOnly},
    {"--master-addr", 1, kRead, kOneNodeOnly},
    {"--rdzv-endpoint", 1, kRead, kOneNodeOnly},
    {"--rdzv-id", 1, kRead, "--env TORCHELASTIC_RUN_ID=ID"},
    {"--role", 1, kRead, "--env ROLE_NAME=ROLE"},
    {"--max-restarts", 1, kRename, "--max-restarts"},
    {"--redirects -r", 1, kRead, "only 0, or what --tee shows anyway"},
    {"--tee -t", 1, kRead, "all output is shown, after its rank"},
    {"--local-ranks-filter", 1, kRead, "--show-ranks, on one node"},
    {"--shutdown-timeout", 1, kRename, "--grace"},
    {"--master-port", 1, kIgnore, "MASTER_PORT is a port that is reserved for the job"},
    {"--rdzv-backend", 1, kIgnore, kNoRendezvous},
    {"--rdzv-conf", 1, kIgnore, kNoRendezvous},
    {"--monitor-interval", 1, kIgnore, kNoAgent},
    {"--start-method", 1, kIgnore, kNoAgent},
    {"--log-dir", 1, kRefuse, kUseLog},
    {"--logs-specs", 1, kRefuse, kUseLog},
    {"--event-log-handler", 1, kRefuse, "use -o json, or coordctl status"},
    {"--duplicate-stdout-filters", 1, kRefuse, kUseLog},
    {"--duplicate-stderr-filters", 1, kRefuse, kUseLog},
    {"--log-line-prefix-template", 1, kRefuse, "lines start with [rank], unless --no-prefix"},
    {"--local-addr", 1, kRefuse, "choose the network with --interface NAME|CIDR"},
    {"--numa-binding", 1, kRefuse, "use --bind auto or --bind numa"},
    {"--signals-to-handle", 1, kRefuse, "INT and TERM stop the job; --grace says how patiently"},
    {"--run-path", 0, kRefuse, "leave it out, and python3 runs the script"},
    {"--virtual-local-rank", 0, kRefuse, "each rank's card is the one at index LOCAL_RANK"},
};

// Returns whether the job is sure to have just one node.
absl::StatusOr<bool> TranslateShape(Draft& draft) {
  // A list of hosts or a job file says more about the job's size than torchrun's defaults do.
  const bool sized = draft.Has("--hosts") || draft.Has("--hostfile") || draft.Has("--file") ||
                     draft.Has("--rank-table");
  uint32_t nodes = 1;
  const GivenFlag* nnodes = draft.Find("--nnodes");
  if (nnodes != nullptr) {
    const Arguments range = absl::StrSplit(nnodes->values[0], absl::MaxSplits(':', 1));
    uint32_t most = 0;
    if (!absl::SimpleAtoi(range.front(), &nodes) || !absl::SimpleAtoi(range.back(), &most) ||
        nodes == 0) {
      return nnodes->Refusal("it is not a number of nodes");
    }
    if (nodes != most) return nnodes->Refusal("a job's size is fixed; give one number");
  }
  const bool one_node = nodes == 1 && (nnodes != nullptr || !sized) && !draft.Has("--nodes");
  if (nnodes != nullptr || !sized) draft.Add({"--nodes", absl::StrCat(nodes)});

  const GivenFlag* nproc = draft.Find("--nproc-per-node");
  const std::string count = nproc == nullptr ? "1" : nproc->values[0];
  if (count == "gpu" || count == "npu" || count == "auto") {
    draft.Add({"--cards-per-rank", "1"});  // So that a node without cards is an error.
  } else if (uint32_t ranks = 0; !absl::SimpleAtoi(count, &ranks) || ranks == 0) {
    return nproc->Refusal("give a number, or gpu for one rank on each card");
  } else if (nproc != nullptr || !sized) {
    draft.Add({"--ranks-per-node", count});
  }
  return one_node;
}

// Each node runs its own torchrun. Each copy of such a command would start a whole job here.
absl::Status RefusePerNodeCommand(const Draft& draft, bool one_node) {
  for (const GivenFlag& flag : draft.read) {
    const bool is_rank = flag.name == "--node-rank";
    if (!is_rank && flag.name != "--master-addr" && flag.name != "--rdzv-endpoint") continue;
    if (one_node && (!is_rank || flag.values[0] == "0")) continue;
    return flag.Refusal(
        "it belongs to a command that is run on every node, but one coordctl starts them all. "
        "Leave out --node-rank, --master-addr and --rdzv-endpoint, and run this once: on a "
        "cluster, in a Slurm allocation, or with --ssh --hosts LIST");
  }
  return absl::OkStatus();
}

absl::Status TranslateOptions(Draft& draft, bool one_node) {
  const GivenFlag* tee = draft.Find("--tee");
  for (const GivenFlag& flag : draft.read) {
    if (flag.name == "--standalone") {
      if (!one_node) return flag.Refusal("it is for one node; leave it out");
      if (!draft.Has("--ssh") && !draft.Has("--ssh-command") && !draft.Has("--config"))
        draft.Add({"--local"});
    } else if (flag.name == "--rdzv-id") {
      draft.Add({"--env", "TORCHELASTIC_RUN_ID=" + flag.values[0]});
    } else if (flag.name == "--role") {
      draft.Add({"--env", "ROLE_NAME=" + flag.values[0]});
    } else if (flag.name == "--redirects" && flag.values[0] != "0" &&
               (tee == nullptr || (tee->values[0] != "3" && tee->values != flag.values))) {
      return flag.Refusal("it is not supported; use --show-ranks LIST or --log FILE");
    } else if (flag.name == "--local-ranks-filter") {
      if (!one_node) return flag.Refusal("it is for one node; use --show-ranks with global ranks");
      draft.Add({"--show-ranks", flag.values[0]});
    }
  }
  return absl::OkStatus();
}

// Has a shell put each rank's number into the command. The words reach it only as parameters.
Arguments WithLocalRank(const Arguments& command) {
  std::string script = "exec";
  Arguments pieces;
  for (const std::string& word : command) {
    absl::string_view lead = " \"";
    for (const absl::string_view piece : absl::StrSplit(word, "${local_rank}")) {
      pieces.emplace_back(piece);
      absl::StrAppend(&script, std::exchange(lead, "$LOCAL_RANK"), "${", pieces.size(), "}");
    }
    script += '"';
  }
  if (pieces.size() == command.size()) return command;
  pieces.insert(pieces.begin(), {"/bin/sh", "-c", script, "sh"});
  return pieces;
}

absl::Status TranslateCommand(Draft& draft) {
  const GivenFlag* module = draft.Find("--module");
  if (draft.Find("--no-python") == nullptr) {
    const auto python = draft.environment.find("PYTHON_EXEC");
    Arguments front = {python == draft.environment.end() ? "python3" : python->second, "-u"};
    if (module != nullptr) front.emplace_back("-m");
    draft.command.insert(draft.command.begin(), front.begin(), front.end());
  } else if (module != nullptr) {
    return module->Refusal("it cannot go with --no-python");
  }
  draft.command = WithLocalRank(draft.command);
  return absl::OkStatus();
}

absl::Status Finish(Draft& draft) {
  ASSIGN_OR_RETURN(const bool one_node, TranslateShape(draft));
  RETURN_IF_ERROR(RefusePerNodeCommand(draft, one_node));
  RETURN_IF_ERROR(TranslateOptions(draft, one_node));
  return TranslateCommand(draft);
}

}  // namespace

const Dialect& Torchrun() {
  static constexpr Dialect kDialect{"torchrun", kFlags, Finish, "PET_", /*abbreviates=*/true};
  return kDialect;
}

}  // namespace coord::cli
