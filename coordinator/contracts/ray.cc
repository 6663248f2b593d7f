#include "absl/strings/str_join.h"
#include "coordinator/contracts/contract.h"

namespace coord {
namespace {

// The scripts are constants: all that varies reaches them as variables and arguments.
constexpr char kFindRay[] = R"sh(
ray=$(command -v ray) || { echo "--framework ray needs the program ray on PATH" >&2; exit 127; }
)sh";

// With --block, `ray start` stays to end its daemons in order. Alone, they deadlock on TERM.
constexpr char kStart[] = R"sh(
exec "$ray" start --block --disable-usage-stats --node-ip-address="$COORD_NODE_ADDRESS" \
  --min-worker-port=0 --max-worker-port=0 $COORD_RAY_OPTIONS >/dev/null \
)sh";
constexpr char kAsHead[] = R"sh(--head --port="${RAY_ADDRESS##*:}" --include-dashboard=false)sh";
constexpr char kAsWorker[] = R"sh(--address="$RAY_ADDRESS")sh";

constexpr char kDriver[] = R"sh(
PATH=${ray%/*}:$PATH python3 -W ignore -c '
import contextlib, logging, os, socket, time, ray
host, port = os.environ["COORD_NODE_ADDRESS"], int(os.environ["RAY_ADDRESS"].split(":")[-1])
while socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET).connect_ex((host, port)):
    time.sleep(0.1)
while not ray.is_initialized():
    with contextlib.suppress(ConnectionError):  # The head listens before its own node has joined.
        ray.init(logging_level=logging.ERROR)
    time.sleep(0.1)
while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["COORD_RAY_NODES"]):
    time.sleep(0.1)
' && exec "$@"
)sh";

void Wrap(v1::Task::Rank& process, const std::string& script) {
  for (const std::string& word :
       {std::string("/bin/sh"), std::string("-c"), kFindRay + script, std::string("ray")}) {
    process.add_wrapper(word);
  }
}

}  // namespace

void RayContract(TaskDraft& draft) {
  draft.Set("RAY_ADDRESS", draft.FrameworkAddress());
  draft.Set("COORD_RAY_NODES", draft.plan.nodes_size());
  if (draft.node.vendor() == v1::VENDOR_NVIDIA && !draft.node.cards().empty()) {
    // vLLM, which most RL jobs run under Ray, reads this as numbers. NVML too counts in bus order.
    draft.Set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    draft.SetFor(0, "CUDA_VISIBLE_DEVICES", absl::StrJoin(draft.node.ranks(0).cards(), ","));
  }
  v1::Task::Rank& rank = *draft.task.mutable_ranks(0);
  if (draft.node_index > 0) return Wrap(rank, absl::StrCat(kStart, kAsWorker));

  // The head's workers use the cards and cores that were planned for the rank.
  v1::Task::Rank& head = *draft.task.mutable_ranks(1) = rank;
  head.set_rank(draft.node.extras(0).rank());
  Wrap(head, absl::StrCat(kStart, kAsHead));
  Wrap(rank, kDriver);
}

}  // namespace coord
