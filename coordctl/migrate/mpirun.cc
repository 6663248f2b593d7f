// Open MPI's mpirun, MPICH's mpiexec and horovodrun. Their flags do not clash, so one table serves.
#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"
#include "coordctl/migrate/dialect.h"
#include "coordctl/migrate/slurm.h"

namespace coord::cli {
namespace {

using enum ForeignFlag::Treatment;

constexpr char kFixedSize[] = "a job's size is fixed; give -np";
constexpr char kUseBind[] = "give CPU lists with --bind, as in --bind '0-11 12-23'";

constexpr ForeignFlag kFlags[] = {
    {"-np -n -c --num-proc", 1, kRename, "--ranks"},
    {"-N -npernode -ppn", 1, kRename, "--ranks-per-node"},
    {"-pernode", 0, kRead, "--ranks-per-node 1"},
    {"-H --host --hosts", 1, kRead, "--hosts; for localhost alone, --local"},
    {"--hostfile -machinefile -f", 1, kRename, "--hostfile"},
    {"--map-by", 1, kRead, "slot, core, or ppr:N:node for --ranks-per-node"},
    {"--rank-by", 1, kRead, "only slot or core"},
    {"--bind-to", 1, kRead, "--bind; none, numa, or core for auto"},
    {"--oversubscribe", 0, kRead, "lets -np exceed a Slurm allocation's tasks"},
    {"-x", 1, kRead, "--env"},
    {"-genv -env", 2, kRead, "--env NAME=VALUE"},
    {"-genvlist -envlist", 1, kRead, "--no-inherit-env, and --env for each"},
    {"-genvnone -envnone", 0, kRename, "--no-inherit-env"},
    {"--mca -gmca", 2, kRead, "--env OMPI_MCA_NAME=VALUE; plm_rsh_agent and _args: --ssh-command"},
    {"-wdir -wd", 1, kRename, "--chdir"},
    {"-iface --network-interface --network-interfaces", 1, kRead, "--interface, for one"},
    {"--tag-output -prepend-rank -l", 0, kRead, "[rank] before each line"},
    {"-launcher -bootstrap", 1, kRead, "ssh is --ssh, fork is --local, slurm is detected"},
    {"-launcher-exec -bootstrap-exec", 1, kRename, "--ssh-command"},
    {"--ssh-port -p", 1, kRead, "--ssh-command 'ssh -p PORT'"},
    {"--ssh-identity-file -i", 1, kRead, "--ssh-command 'ssh -i FILE'"},
    {"--mpi", 0, kRead, "--framework horovod"},
    {"--gloo", 0, kRead, "--framework horovod-gloo"},
    {"--fusion-threshold-mb", 1, kRead, "--env HOROVOD_FUSION_THRESHOLD=BYTES"},
    {"--cycle-time-ms", 1, kRead, "--env HOROVOD_CYCLE_TIME=MS"},
    {"--cache-capacity", 1, kRead, "--env HOROVOD_CACHE_CAPACITY=N"},
    {"--timeline-filename", 1, kRead, "--env HOROVOD_TIMELINE=FILE"},
    {"--log-level", 1, kRead, "--env HOROVOD_LOG_LEVEL=LEVEL"},
    {"--autotune", 0, kRead, "--env HOROVOD_AUTOTUNE=1"},
    {"--allow-run-as-root", 0, kIgnore, "ranks run as you"},
    {"-genvall -envall", 0, kIgnore, "ranks inherit your variables"},
    {"--nooversubscribe", 0, kIgnore, "no host gets more ranks than its slots"},
    {"--verbose -v --quiet -q", 0, kIgnore, "it is about the launcher's own messages"},
    {"--disable-cache", 0, kIgnore, "nothing is cached"},
    {"--output-filename -outfile-pattern", 1, kRefuse, "use --log FILE"},
    {"--timestamp-output", 0, kRefuse, "use --log FILE, whose lines have times"},
    {"--display-map --report-bindings", 0, kRefuse, "--dry-run shows each rank's node and CPUs"},
    {"--rankfile -rf", 1, kRefuse, kUseBind},
    {"--cpu-set --cpu-list", 1, kRefuse, kUseBind},
    {"--prefix", 1, kRefuse, "ranks inherit your PATH and LD_LIBRARY_PATH"},
    {"--app -configfile", 1, kRefuse, "a job has one command; branch on $RANK in a script"},
    {"--config-file", 1, kRefuse, "use a job file: coordctl launch -f job.yaml"},
    {"--mpi-args", 1, kRefuse, "give those flags directly"},
    {"--min-np --min-num-proc --max-np --max-num-proc", 1, kRefuse, kFixedSize},
    {"--host-discovery-script", 1, kRefuse, kFixedSize},
};

const std::map<std::string, std::string>& HorovodVariables() {
  static const auto& variables =
      *new std::map<std::string, std::string>{{"--cycle-time-ms", "HOROVOD_CYCLE_TIME"},
                                              {"--cache-capacity", "HOROVOD_CACHE_CAPACITY"},
                                              {"--timeline-filename", "HOROVOD_TIMELINE"},
                                              {"--log-level", "HOROVOD_LOG_LEVEL"},
                                              {"--autotune", "HOROVOD_AUTOTUNE"}};
  return variables;
}

absl::Status TranslateMapping(const GivenFlag& flag, Draft& draft) {
  Arguments parts = absl::StrSplit(absl::AsciiStrToLower(flag.values[0]), ':');
  std::erase(parts, "oversubscribe");
  if (parts.size() == 3 && parts[0] == "ppr" && parts[2] == "node") {
    draft.Add({"--ranks-per-node", parts[1]});
  } else if (parts.size() > 1 || (!parts.empty() && parts[0] != "slot" && parts[0] != "core")) {
    return flag.Refusal(
        "each node's ranks are numbered in one block; use --map-by slot, with -N for the ranks on "
        "each node and --bind for their CPUs");
  }
  return absl::OkStatus();
}

absl::Status TranslatePlacement(const GivenFlag& flag, Draft& draft) {
  if (flag.name == "-pernode") draft.Add({"--ranks-per-node", "1"});
  if (flag.name == "--map-by" || flag.name == "--rank-by") return TranslateMapping(flag, draft);
  if (flag.name == "--bind-to") {
    const std::string unit = absl::AsciiStrToLower(flag.values[0]);
    if (unit != "none" && unit != "numa" && unit != "core")
      return flag.Refusal("use none, numa or core, or give CPU lists with --bind");
    draft.Add({"--bind", unit == "core" ? "auto" : unit});
  } else if (flag.name == "-iface") {
    if (absl::StrContains(flag.values[0], ','))
      return flag.Refusal("name one interface, or a CIDR block that covers every host's");
    draft.Add({"--interface", flag.values[0]});
  } else if (flag.name == "-launcher" && flag.values[0] != "slurm") {
    if (flag.values[0] != "ssh" && flag.values[0] != "fork")
      return flag.Refusal("use ssh, slurm or fork");
    draft.Add({flag.values[0] == "ssh" ? "--ssh" : "--local"});
  }
  return absl::OkStatus();
}

// mpirun passes over a variable that is not set, and scripts count on that.
void Export(const std::string& variable, Draft& draft) {
  if (absl::StrContains(variable, '=') || draft.environment.contains(variable))
    draft.Add({"--env", variable});
}

absl::Status TranslateVariables(const GivenFlag& flag, Draft& draft) {
  if (flag.name == "-x") {
    Export(flag.values[0], draft);
  } else if (flag.name == "-genv") {
    if (absl::StrContains(flag.values[0], '=')) return flag.Refusal("write -genv NAME VALUE");
    Export(absl::StrJoin(flag.values, "="), draft);
  } else if (flag.name == "-genvlist") {
    draft.Add({"--no-inherit-env"});
    for (const absl::string_view name : absl::StrSplit(flag.values[0], ','))
      Export(std::string(name), draft);
  } else if (flag.name == "--mca" && !absl::StartsWith(flag.values[0], "plm_rsh_")) {
    Export("OMPI_MCA_" + absl::StrJoin(flag.values, "="), draft);
  } else if (flag.name == "--fusion-threshold-mb") {
    uint32_t megabytes = 0;
    if (!absl::SimpleAtoi(flag.values[0], &megabytes)) return flag.Refusal("it is not a number");
    Export(absl::StrCat("HOROVOD_FUSION_THRESHOLD=", uint64_t{megabytes} << 20), draft);
  } else if (HorovodVariables().contains(flag.name)) {
    Export(HorovodVariables().at(flag.name) + "=" + (flag.values.empty() ? "1" : flag.values[0]),
           draft);
  }
  return absl::OkStatus();
}

void TranslateSsh(Draft& draft) {
  std::string program;
  std::string options;
  for (const GivenFlag& flag : draft.read) {
    if (flag.name == "--ssh-port") options += " -p " + ShellWord(flag.values[0]);
    if (flag.name == "--ssh-identity-file") options += " -i " + ShellWord(flag.values[0]);
    if (flag.name != "--mca") continue;
    if (flag.values[0] == "plm_rsh_agent") program = flag.values[1];
    if (flag.values[0] == "plm_rsh_args") options += " " + flag.values[1];
  }
  if (!program.empty() || !options.empty())
    draft.Add({"--ssh-command", (program.empty() ? "ssh" : program) + options});
}

// In -H, a host has a slot for each time that it is named.
void TranslateHostList(const std::string& list, Draft& draft) {
  Arguments items = absl::StrSplit(list, ',');
  std::set<std::string> names;
  for (const std::string& item : items) names.insert(item.substr(0, item.find(':')));
  const bool counts = names.size() < items.size() || absl::StrContains(list, ':');
  for (std::string& item : items) {
    if (counts && !absl::StrContains(list, '[') && !absl::StrContains(item, ':')) item += ":1";
  }
  draft.Add({"--hosts", absl::StrJoin(items, ",")});
  if (names == std::set<std::string>{"localhost"} && !draft.Has("--ssh") &&
      !draft.Has("--ssh-command")) {
    draft.Add({"--local"});
  }
}

absl::Status TranslateHosts(Draft& draft) {
  Arguments lists;
  for (const GivenFlag& flag : draft.read) {
    if (flag.name == "-H") lists.push_back(flag.values[0]);
  }
  if (!lists.empty()) TranslateHostList(absl::StrJoin(lists, ","), draft);
  if (draft.Has("--hosts") || draft.Has("--hostfile") || draft.Has("--ranks-per-node") ||
      draft.Has("--rank-table") || draft.Has("--file"))
    return absl::OkStatus();
  // As for mpirun itself, an allocation's tasks are the slots.
  if (InSlurmAllocation(draft.environment) && !draft.Has("--local") && !draft.Has("--config") &&
      (draft.Find("--oversubscribe") == nullptr || !draft.Has("--ranks"))) {
    ASSIGN_OR_RETURN(const std::string slots, SlurmSlots(draft.environment));
    draft.Add({"--hosts", slots});
  } else if (!draft.Has("--ranks")) {
    return absl::InvalidArgumentError("say how many ranks to start, with -np N");
  }
  return absl::OkStatus();
}

// mpirun refuses these too, where launch would keep the last in silence.
absl::Status RefuseRepeats(const Draft& draft) {
  if (std::ranges::count(draft.launch, "--hostfile") > 1)
    return absl::InvalidArgumentError("there is more than one host file; join them into one");
  std::set<std::string> parameters;
  for (const GivenFlag& flag : draft.read) {
    if (flag.name == "--mca" && !parameters.insert(flag.values[0]).second)
      return flag.Refusal("that parameter is set twice; give it one value");
  }
  return absl::OkStatus();
}

absl::Status Finish(Draft& draft, bool horovod) {
  if (std::ranges::count(draft.command, ":") > 0) {
    return absl::InvalidArgumentError(
        "':' is not supported: a job has one command; branch on $RANK in a script");
  }
  RETURN_IF_ERROR(RefuseRepeats(draft));
  const bool gloo = draft.Find("--gloo") != nullptr;
  if (gloo && draft.Find("--mpi") != nullptr)
    return absl::InvalidArgumentError("--gloo and --mpi contradict each other");
  horovod = horovod || gloo || draft.Find("--mpi") != nullptr;
  draft.Add({"--framework", gloo ? "horovod-gloo" : horovod ? "horovod" : "mpi"});
  if (!gloo) draft.Add({"--mpi-optional"});
  if (!horovod && draft.Find("--tag-output") == nullptr) draft.Add({"--no-prefix"});
  for (const GivenFlag& flag : draft.read) {
    RETURN_IF_ERROR(TranslatePlacement(flag, draft));
    RETURN_IF_ERROR(TranslateVariables(flag, draft));
  }
  TranslateSsh(draft);
  return TranslateHosts(draft);
}

}  // namespace

const Dialect& Mpirun() {
  static constexpr Dialect kDialect{"mpirun", kFlags,
                                    [](Draft& draft) { return Finish(draft, /*horovod=*/false); }};
  return kDialect;
}

const Dialect& Horovodrun() {
  static constexpr Dialect kDialect{"horovodrun", kFlags,
                                    [](Draft& draft) { return Finish(draft, /*horovod=*/true); }};
  return kDialect;
}

}  // namespace coord::cli
