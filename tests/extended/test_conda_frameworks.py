"""Real frameworks across namespace hosts. COORD_PREFIX is an environment that has the framework."""
import os

import pytest

from harness.processes import PATH, wait_until
from harness.spare import leftovers

JAX = """
import jax, jax.numpy as jnp
jax.distributed.initialize()
mine = jnp.array([jax.process_index() + 1])
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")(mine)
print(jax.process_index(), jax.process_count(), int(total[0]))
"""

TENSORFLOW = """
import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
rank = strategy.cluster_resolver.task_id
total = strategy.reduce("SUM", strategy.run(lambda: tf.constant(rank + 1.0)), axis=None)
print(rank, strategy.num_replicas_in_sync, int(total))
"""

ACCELERATE = """
import accelerate, torch
accelerator = accelerate.Accelerator(cpu=True)
total = accelerator.reduce(torch.tensor([accelerator.process_index + 1]), "sum")
print(accelerator.process_index, accelerator.num_processes, int(total))
"""

RAY = """
import os, ray
ray.init()
@ray.remote
def last_byte():
    return int(os.environ["COORD_NODE_ADDRESS"].split(".")[-1])
pins = [{"node:" + node["NodeManagerAddress"]: 0.1} for node in ray.nodes()]
print(len(pins), sum(ray.get([last_byte.options(resources=pin).remote() for pin in pins])))
"""


@pytest.fixture
def activated():
    return {"PATH": f"{os.environ['COORD_PREFIX']}/bin:{PATH}"}


@pytest.mark.parametrize(
    "framework, script",
    [("jax", JAX), ("tensorflow", TENSORFLOW), ("torch", ACCELERATE)],
    ids=["jax", "tensorflow", "accelerate"],
)
def test_every_rank_has_the_sum(four_hosts, network, tmp, activated, framework, script):
    if framework == "jax":
        network.resolve_names(tmp)  # Its CPU collectives listen on the host name's address.
    launch = ["launch", "--nodes", 2, "--ranks-per-node", 2, "--framework", framework]
    lines = four_hosts.ok(*launch, "python3", "-c", script, env=activated).by_rank()
    for rank in range(4):
        assert f"{rank} 4 10" in lines[rank]


def test_ray_has_every_node_before_its_one_driver_starts(four_hosts, network, tmp, activated):
    (tmp / "r").mkdir()
    for host in network.hosts:  # Ray names its sockets alike on every host.
        host.run("mount", "-t", "tmpfs", "none", tmp / "r")
    launch = [
        "launch",
        "--nodes",
        3,
        "--framework",
        "ray",
        "--grace",
        "1h",
        "-e",
        f"RAY_TMPDIR={tmp}/r",
    ]
    result = four_hosts.ok(*launch, "python3", "-c", RAY, env=activated)
    assert result.by_rank() == {0: [f"3 {2 + 3 + 4}"]}
    assert leftovers(network.hosts) <= {"coord-executor"}  # It exits after it has reported the end.
    wait_until(lambda: not leftovers(network.hosts), "the job's executors have gone")
