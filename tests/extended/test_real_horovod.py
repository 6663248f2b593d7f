"""Horovod itself, in the Python that COORD_HOROVOD_PYTHON names."""
import os

import pytest

SCRIPT = """
import horovod.torch as hvd, torch
hvd.init()
total = hvd.allreduce(torch.tensor(hvd.rank() + 1), op=hvd.Sum).item()
controller = "mpi" if hvd.mpi_enabled() else "gloo"
print(controller, hvd.rank(), hvd.size(), hvd.local_size(), hvd.cross_size(), total)
"""


def launch(cluster, *flags, script=SCRIPT):
    shape = ["-N", 2, "--ranks-per-node", 2, "--cards", "none"]
    return cluster.run("launch", *shape, *flags, os.environ["COORD_HOROVOD_PYTHON"], "-c", script)


@pytest.mark.parametrize("framework, controller", [("horovod", "mpi"), ("horovod-gloo", "gloo")])
def test_two_hosts_of_two_ranks_get_the_sum(four_hosts, framework, controller):
    result = launch(four_hosts, "--framework", framework)
    assert result.code == 0, result
    assert result.by_rank() == {rank: [f"{controller} {rank} 4 2 2 10"] for rank in range(4)}


def test_gloo_can_start_again(four_hosts):
    result = launch(four_hosts, "--framework", "horovod-gloo", script=f"{SCRIPT}hvd.shutdown()" * 2)
    assert result.code == 0 and result.by_rank()[3] == ["gloo 3 4 2 2 10"] * 2, result


def test_a_forgotten_flag_is_named(four_hosts):
    result = launch(four_hosts)
    assert result.code != 0 and result.out == "" and "--framework mpi" in result.cause, result
