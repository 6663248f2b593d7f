#include "coordinator/contracts/contract.h"

namespace coord {
namespace {

// These are constants: all that varies reaches them as variables, and the program as "$@".
constexpr char kHead[] = R"sh(
ray=$(command -v ray) || { echo "--framework ray needs the program ray on PATH" >&2; exit 127; }
"$ray" start --head --port="${RAY_ADDRESS##*:}" --include-dashboard=false --disable-usage-stats \
  --node-ip-address="$COORD_NODE_ADDRESS" --min-worker-port=0 --max-worker-port=0 \
  $COORD_RAY_OPTIONS >/dev/null || exit
"${ray%/*}/python3" -c '
import logging, os, time, ray
ray.init(logging_level=logging.ERROR)
while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["COORD_RAY_NODES"]):
    time.sleep(0.1)
' || exit
exec "$@"
)sh";

constexpr char kWorker[] = R"sh(
exec ray start --block --address="$RAY_ADDRESS" --disable-usage-stats \
  --node-ip-address="$COORD_NODE_ADDRESS" --min-worker-port=0 --max-worker-port=0 \
  $COORD_RAY_OPTIONS >/dev/null
)sh";

}  // namespace

void RayContract(TaskDraft& draft) {
  draft.Set("RAY_ADDRESS", draft.FrameworkAddress());
  draft.Set("COORD_RAY_NODES", draft.plan.nodes_size());
  for (const char* word : {"/bin/sh", "-c", draft.node_index == 0 ? kHead : kWorker, "ray"}) {
    draft.task.mutable_ranks(0)->add_wrapper(word);
  }
}

}  // namespace coord
