"""Real PyTorch: Debian's, or the one whose Python COORD_TORCH_PYTHON names."""
import os
import re
import subprocess

import pytest

from harness.processes import PYTHON, ROOT, clean_environment

TORCH = os.environ.get("COORD_TORCH_PYTHON", PYTHON)
TRAIN = [TORCH, ROOT / "examples/train.py", "--steps", "40"]

FAILING = """
import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(100000):
    dist.all_reduce(torch.ones(10))
    if step == 5 and dist.get_rank() == 2:
        exec(sys.argv[1])
"""


def losses(text):
    return [float(loss) for loss in re.findall(r"loss (\S+)", text)]


@pytest.fixture(scope="module")
def single_process():
    found = losses(
        subprocess.check_output(TRAIN, env=clean_environment(CUDA_VISIBLE_DEVICES=""), text=True)
    )
    assert len(found) == 3 and found[-1] < 0.6 * found[0]
    return found


def test_four_hosts_of_two_ranks_match_a_single_process(four_hosts, single_process):
    result = four_hosts.ok("launch", "--nodes", 4, "--ranks-per-node", 2, "--cards", "none", *TRAIN)
    assert "ranks 8" in result.out and losses(result.out) == pytest.approx(single_process, abs=1e-4)


def test_torchruns_flags_match_too_without_a_cluster(bare_hosts, single_process):
    flags = ["--nnodes=2", "--nproc_per_node=2", "--cards", "none", *bare_hosts.via]
    result = bare_hosts.ok("torchrun", *flags, *TRAIN[1:], env={"PYTHON_EXEC": TORCH})
    assert "ranks 4" in result.out and losses(result.out) == pytest.approx(single_process, abs=1e-4)
    assert "4 ranks on 2 nodes" in result.err
    bare_hosts.await_clean()


def test_this_host_alone_matches_too_across_a_checkpoint(local, single_process):
    launch = [
        "launch",
        "--ranks-per-node",
        3,
        "--cards",
        "none",
        *TRAIN,
        "--checkpoint",
        "state.pt",
    ]
    both = local.ok(*launch, "--steps", 20).out + local.ok(*launch).out
    assert losses(both) == pytest.approx(single_process, abs=1e-4)


@pytest.mark.parametrize(
    "fault, code, words",
    [
        ("raise ValueError('bad batch')", 1, "ValueError: bad batch"),
        ("dist.destroy_process_group(); import time; time.sleep(1); sys.exit(7)", 7, "status 7"),
        ("os.kill(os.getpid(), 9)", 137, "signal 9"),
    ],
)
def test_the_rank_that_failed_is_blamed_and_not_its_peers(four_hosts, fault, code, words):
    result = four_hosts.run("launch", "--nodes", 4, "--cards", "none", TORCH, "-c", FAILING, fault)
    assert result.code == code and "rank 2 on h3" in result.cause and words in result.cause
