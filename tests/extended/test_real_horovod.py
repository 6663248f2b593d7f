"""Horovod itself, in the Python that COORD_HOROVOD_PYTHON names. conda-forge's has no Gloo."""
import os

SCRIPT = """
import horovod.torch as hvd, torch
hvd.init()
total = hvd.allreduce(torch.tensor(hvd.rank() + 1), op=hvd.Sum).item()
print(hvd.rank(), hvd.size(), hvd.local_size(), hvd.cross_size(), total)
"""


def launch(cluster, *flags):
    shape = ["-N", 2, "--ranks-per-node", 2, "--cards", "none"]
    return cluster.run("launch", *shape, *flags, os.environ["COORD_HOROVOD_PYTHON"], "-c", SCRIPT)


def test_two_hosts_of_two_ranks_get_the_sum(four_hosts):
    result = launch(four_hosts, "--framework", "horovod")
    assert result.code == 0, result
    assert result.by_rank() == {rank: [f"{rank} 4 2 2 10"] for rank in range(4)}


def test_a_forgotten_flag_is_named(four_hosts):
    result = launch(four_hosts)
    assert result.code != 0 and result.out == "" and "--framework mpi" in result.cause, result
