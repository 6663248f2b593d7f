"""The variables that the example job files give, on stand-in Ascend cards and a stand-in CANN."""
import os
import platform
import subprocess

import pytest

from harness.cards import Cards
from harness.processes import PYTHON, ROOT

RECOMMENDER = {
    "USE_MPI": "1",
    "MXREC_MODE": "ASC",
    "IGNORE_INFER_ERROR": "1",
    "HCCL_CONNECT_TIMEOUT": "1200",
    "HCCL_OP_RETRY_ENABLE": "L0:0, L1:0, L2:0",
    "BIND_INFO": "0:12 12:48 60:48",
    "MXREC_LOG_LEVEL": "ERROR",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "ASCEND_GLOBAL_LOG_LEVEL": "3",
    "GLOG_stderrthreshold": "2",
}

TENSORFLOW = {
    "SOC_VERSION": "Ascend910",
    "HCCL_CONNECT_TIMEOUT": "600",
    "FUSION_TENSOR_SIZE": "2000000000",
    "MOX_USE_TF_ESTIMATOR": "0",
    "CONITNUE_TRAIN": "true",
    "MOX_USE_NPU": "1",
    "MOX_USE_TDT": "1",
    "HEARTBEAT": "1",
    "GE_AICPU_FLAG": "1",
    "NEW_GE_FE_ID": "1",
    "EXPERIMENTAL_DYNAMIC_PARTITION": "1",
    "ENABLE_FORCE_V2_CONTROL": "1",
}


@pytest.fixture
def launch(empty_cluster, tmp):
    """Runs `env` as an example's command on 2 x 8 cards, from an activated virtual environment."""
    for host in (1, 2):
        empty_cluster.add(f"n{host}", env=Cards(tmp / f"npus{host}", "ascend", f"host={host}").env)
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", tmp / "venv"], check=True)
    (tmp / "ascend-toolkit").mkdir()
    (tmp / "ascend-toolkit/set_env.sh").write_text(
        "export LD_LIBRARY_PATH=/cann/lib64 PYTHONPATH=/cann/python"
    )
    env = {"ASCEND_ROOT": str(tmp), "PATH": f"{tmp}/venv/bin:/usr/bin", "RANK_ID": "stale"}

    def run(example, *flags):
        words = ["launch", "-f", ROOT / "examples" / example, "--nodes", 2, *flags, "env"]
        ranks = empty_cluster.ok(*words, env=env).environments()
        assert sorted(ranks) == list(range(16))
        return ranks

    return run


def check(env, expected):
    assert {name: env.get(name) for name in expected} == expected


@pytest.mark.parametrize("form", ["rank-table", "chief-ip"])
def test_the_recommender(launch, tmp, form):
    library = f"{next(tmp.glob('venv/lib/python*/site-packages'))}/mx_rec/libasc"
    for rank, env in launch(f"recommender/{form}.yaml", "--mpi-optional").items():
        check(env, RECOMMENDER)
        assert env["PYTHONPATH"] == f"{library}:/cann/python"
        assert env["LD_LIBRARY_PATH"] == f"{library}:/usr/local/lib:/cann/lib64"
        preloaded = [os.path.basename(path) for path in env["LD_PRELOAD"].split(":")]
        assert preloaded[:2] == ["libgomp.so.1", "libstdc++.so.6"]
        assert len(preloaded) == (3 if platform.machine() == "aarch64" else 2)
        check(env, {"OMPI_COMM_WORLD_RANK": str(rank), "OMPI_COMM_WORLD_LOCAL_SIZE": "8"})
        if form == "rank-table":
            check(env, {"RANK_ID": str(rank), "RANK_SIZE": "16", "CM_CHIEF_IP": None})
            assert env["RANK_TABLE_FILE"]
        else:
            check(env, {"CM_WORKER_SIZE": "16", "CM_CHIEF_IP": env["MASTER_ADDR"]})
            check(env, {"RANK_TABLE_FILE": None, "RANK_ID": None, "RANK_SIZE": None})


def test_tensorflow_on_ascend(launch):
    # Few test hosts have the example's CPUs 48 to 143.
    for rank, env in launch("ascend-tensorflow/job.yaml", "--bind", "none").items():
        check(env, TENSORFLOW)
        check(env, {"RANK_ID": str(rank), "RANK_SIZE": "16", "ASCEND_DEVICE_ID": str(rank % 8)})
        assert env["RANK_TABLE_FILE"] and env["LD_LIBRARY_PATH"] == "/cann/lib64"


def test_the_pytorch_example_trains_from_another_directory(local):
    assert "loss" in local.ok("launch", "-f", ROOT / "examples/job.yaml", "--ranks-per-node", 1).out
